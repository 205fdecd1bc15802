//! What the comparisons with database servers share.

use std::fs::File;
use std::io::{Seek, Write};
use std::process::Command;

/// Runs a program to its successful end with this input, and returns its output.
pub(super) fn output_of(command: &mut Command, input: &str) -> String {
    let mut file: File = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    file.rewind().unwrap();
    let output = command.stdin(file).output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// A query in hexadecimal, so that the database's client cannot read anything into it.
pub(super) fn hex(query: &str) -> String {
    query.bytes().map(|byte| format!("{byte:02x}")).collect()
}
