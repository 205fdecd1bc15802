//! A search skips lines without parsing them. It must never skip a record that matches.

use mcp_pep_audit::reader::{Filter, StoredRecord};
use mcp_pep_audit::record::{Decision, Record};
use mcp_pep_console::fuzzing::prefilter_if_matched;

use crate::keys::KEYS;
use crate::trail::TestTrail;

/// `json` has a record's members, and `typed` is a search.
pub fn check(json: &str, typed: &str) {
    let Some(record) = read(json) else {
        return;
    };
    // The skipping relies on the writer's spelling, so the record is written again.
    let line = write(&record);
    assert_eq!(write(&read(&line).unwrap()), line);
    let Record::Decision(decision) = record else {
        return;
    };
    let trail = TestTrail::new(format!("{line}\n").as_bytes());
    check_console(&trail, &decision, typed);
    check_command(&trail, &decision);
}

fn check_console(trail: &TestTrail, decision: &Decision, typed: &str) {
    let tool = decision.tool.as_deref().unwrap_or_default();
    for words in [typed, tool, &tool.to_lowercase(), &tool.to_uppercase()] {
        if let Some(prefilter) = prefilter_if_matched(words, decision) {
            let (found, _) = trail.page(prefilter, None);
            assert!(found.is_some(), "a search for {words:?} skipped a match");
        }
    }
}

/// `mcp-pep audit search` finds a decision by its tool and by its values.
fn check_command(trail: &TestTrail, decision: &Decision) {
    let mut filter = Filter::default();
    if let Some(tool) = &decision.tool {
        filter.require(&["tool"], tool);
    }
    for value in decision.values.iter().flatten() {
        if let Some(clear) = &value.clear
            && value.name.starts_with("args.")
        {
            let name = value.name.strip_suffix("[*]").unwrap_or(&value.name);
            filter.require_value(name, clear, &KEYS);
        }
    }
    assert_eq!(trail.search(&filter).unwrap().len(), 1);
}

fn read(line: &str) -> Option<Record> {
    StoredRecord::parse(line.as_bytes())?.typed()
}

fn write(record: &Record) -> String {
    let mut line = String::from(r#"{"v":1,"seq":1,"time":"2027-01-01T00:00:00.000Z""#);
    line.push_str(&format!(r#","type":"{}""#, record.type_name()));
    let members = record.members();
    if !members.members().is_empty() {
        line.push(',');
        line.push_str(members.members());
    }
    line + "}"
}
