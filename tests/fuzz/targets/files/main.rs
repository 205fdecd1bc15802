//! The files that people write and review. The input has up to three parts, with form feeds between:
//! a policy, its cases and its tools' schema; or a schema and arguments; or a lock file.
#![no_main]

mod pins;
mod policy;
mod yaml;

use mcp_pep_policy::yaml::Source;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut parts = input.splitn(3, '\x0c');
    let [first, second, third] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let first = source(first);
    yaml::check(&first);
    policy::check(&first, &source(second), third);
    pins::check_lock_file(&first);
    pins::check_schema(&first.text, second);
});

fn source(text: &str) -> Source {
    Source {
        name: "fuzz.yaml".into(),
        text: text.into(),
    }
}
