//! The examples in `docs/identity.md`, for tests that run them.

pub const IDENTITY: &str = include_str!("../../../docs/identity.md");

/// The first YAML block under a heading.
pub fn example(heading: &str) -> &'static str {
    let section = IDENTITY.split_once(&format!("# {heading}\n")).unwrap().1;
    section
        .split_once("```yaml\n")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0
}
