//! The results of `mcp-pep test` as JUnit XML.

use std::fmt::Write;

use mcp_pep_wire::visible;

use super::suite::Suite;

pub(super) fn junit(suites: &[Suite<'_>]) -> Result<String, std::fmt::Error> {
    let escaped = |text: &str| {
        visible(text)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&quot;")
    };
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    for Suite {
        server, outcomes, ..
    } in suites
    {
        let failures = outcomes
            .iter()
            .filter(|outcome| outcome.failure.is_some())
            .count();
        writeln!(
            xml,
            r#"  <testsuite name="{server}" tests="{}" failures="{failures}">"#,
            outcomes.len()
        )?;
        for outcome in outcomes {
            let name = escaped(&outcome.name);
            let file = escaped(&outcome.file);
            let line = outcome.line;
            let failure = outcome
                .failure
                .as_ref()
                .map(|text| format!(r#"<failure message="{}"/>"#, escaped(text)))
                .unwrap_or_default();
            writeln!(
                xml,
                r#"    <testcase classname="{server}" name="{name}" file="{file}" line="{line}">{failure}</testcase>"#
            )?;
        }
        xml.push_str("  </testsuite>\n");
    }
    Ok(xml + "</testsuites>\n")
}
