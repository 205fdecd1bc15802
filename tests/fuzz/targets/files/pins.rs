//! Lock files, and the schemas that servers give their tools.

use mcp_pep_policy::pins::{Pins, Section};
use mcp_pep_policy::yaml::Source;
use mcp_pep_wire::json::{Depth, Document, quoted};

pub fn check_lock_file(source: &Source) {
    if let Ok(pins) = Pins::read(source) {
        written_and_read(&pins);
    }
}

/// A schema must give arguments the same verdict once a lock file has sorted and indented it.
pub fn check_schema(schema: &str, arguments: &str) {
    let Some(entry) = tool("t", schema) else {
        return;
    };
    let mut pins = Pins::default();
    pins.add(Section::Tools, &entry).unwrap();
    let again = written_and_read(&pins);
    let [listed, pinned] = [&pins, &again].map(|pins| &pins.section(Section::Tools)["t"]);
    assert_eq!(listed.takes(arguments), pinned.takes(arguments));
}

/// The entry of a tool with this schema for its arguments and its results, if the schema is JSON.
pub fn tool(name: &str, schema: &str) -> Option<String> {
    Document::parse(schema.as_bytes(), Depth::whole(64)).ok()?;
    let name = quoted(name);
    Some(format!(
        r#"{{"name":{name},"inputSchema":{schema},"outputSchema":{schema}}}"#
    ))
}

/// What is read back from a lock file gives the same text, and accepts each definition.
fn written_and_read(pins: &Pins) -> Pins {
    let text = pins.render();
    let again = Pins::read(&crate::source(&text)).unwrap();
    assert_eq!(again.render(), text);
    assert_eq!(again.withheld, pins.withheld);
    for section in Section::ALL {
        for (name, definition) in pins.section(section) {
            let pinned = &again.section(section)[name];
            assert!(pinned.accepts(definition.json().raw()));
            assert!(pinned.accepts(definition.sorted().unwrap().text()));
        }
    }
    again
}
