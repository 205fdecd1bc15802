//! Chains whose records have chosen times, which the writer cannot make.

use std::fs::{self, OpenOptions};
use std::io::Write;

use jiff::Timestamp;

use crate::support::TestEnv;

pub(crate) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

pub(crate) fn line(second: i64, record_type: &str, members: &str) -> String {
    let time = at(second);
    format!(r#"{{"v":1,"seq":1,"time":"{time:.3}","type":"{record_type}",{members}}}"#) + "\n"
}

pub(crate) fn append(env: &TestEnv, chain: &str, file: usize, text: &str) {
    fs::create_dir_all(env.folder()).unwrap();
    let path = env.folder().join(format!("{chain}-{file:06}.jsonl"));
    let opened = OpenOptions::new().append(true).create(true).open(path);
    opened.unwrap().write_all(text.as_bytes()).unwrap();
}
