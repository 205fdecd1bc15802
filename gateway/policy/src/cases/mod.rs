//! A policy's tests: cases of a caller, a call or a sequence of them, and what is expected.

mod read;

use jiff::Timestamp;
use mcp_pep_wire::json::{Depth, Document, write_canonical};

use crate::{Simulated, SimulatedCall};

pub use read::CASES_FILE_KEYS;

/// The time of a case that states none: a Monday, at noon UTC. It is fixed, so that a test's result
/// does not depend on when it runs.
pub(crate) const DEFAULT_TIME: Timestamp = Timestamp::constant(1_799_064_000, 0);

#[derive(Debug)]
pub struct Case {
    pub name: String,
    /// One call, or a sequence.
    pub calls: Vec<CaseCall>,
}

#[derive(Debug)]
pub struct CaseCall {
    pub line: usize,
    pub server: Option<String>,
    /// A call has at most one of `server` and `endpoint`.
    pub endpoint: Option<String>,
    pub request: SimulatedCall,
    pub labels: Vec<String>,
    /// Each known value, as JSON, after the name of its set.
    pub known: Vec<(String, String)>,
    /// The server's answer, as JSON.
    pub result: Option<String>,
    /// A decision, or `deny` for any refusal.
    pub expect: &'static str,
    pub rule: Option<String>,
    expect_result: Option<String>,
    expect_labels: Option<Vec<String>>,
}

impl CaseCall {
    /// What the call should have got and did not, in words.
    pub fn failure(&self, got: &Simulated) -> Option<String> {
        let verdict = &got.verdict;
        let is_refusal = verdict.is_refusal();
        let is_decided = verdict.decision == self.expect || (self.expect == "deny" && is_refusal);
        if !is_decided || (self.rule.is_some() && self.rule != verdict.rule) {
            let by = |rule: &Option<String>| {
                rule.as_ref()
                    .map(|rule| format!(" by `{rule}`"))
                    .unwrap_or_default()
            };
            let why = got.message.as_ref().map(|message| format!(": {message}"));
            return Some(format!(
                "expected {}{}, got {}{}{}",
                self.expect,
                by(&self.rule),
                verdict.decision,
                by(&verdict.rule),
                why.unwrap_or_default()
            ));
        }
        if let Some(expected) = &self.expect_result {
            let result = got.result.as_deref().unwrap_or("none");
            if canonical(expected) != canonical(result) {
                return Some(format!("expected the result {expected}, got {result}"));
            }
        }
        let expected = self
            .expect_labels
            .as_ref()
            .filter(|expected| **expected != got.labels)?;
        Some(format!(
            "expected the labels [{}], got [{}]",
            expected.join(", "),
            got.labels.join(", ")
        ))
    }
}

fn canonical(json: &str) -> Option<String> {
    let document = Document::parse_response(json.as_bytes(), Depth::whole(Depth::MAX)).ok()?;
    let mut text = String::new();
    write_canonical(&mut text, document.root());
    Some(text)
}
