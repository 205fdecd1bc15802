//! What a server sends back: the detectors, redaction, edits by path and output schemas. The input
//! is a text or JSON. If it has a form feed, the part before that is a member's name for the detectors.
#![no_main]

mod detectors;
mod edits;
#[allow(dead_code, reason = "this target decides no call")]
#[path = "../fixture.rs"]
mod fixture;
mod judge;
mod redaction;

libfuzzer_sys::fuzz_target!(|input: &str| {
    if let Some((key, text)) = input.split_once('\x0c') {
        detectors::find_all(text, Some(key));
        return;
    }
    redaction::check(input);
    edits::check(input);
});
