//! The rules and grants that no call used.

use mcp_pep_policy::{Kind, UnusedRules};

use crate::support::*;

fn lines(unused: UnusedRules) -> Vec<String> {
    let list = unused.into_list().into_iter();
    list.map(|unused| match unused.target {
        Some((kind, name)) => format!("{}: {} {name}", unused.rule, kind.noun()),
        None => unused.rule,
    })
    .collect()
}

#[test]
fn a_call_uses_one_rule_and_the_grants_of_it_that_match() {
    let mut unused = UnusedRules::of(&rules(&[
        "name: a, effect: allow, tools: [x, y, 'get_*', 'set_*'], prompts: x",
        "name: b, effect: allow, tools: x",
        "name: c, effect: deny, tools: [x, y]",
        "name: d, effect: deny, tools: y",
    ]));
    unused.mark_granted("a", Kind::Tool, "x");
    unused.mark_granted("a", Kind::Tool, "get_rate");
    unused.mark_restricted("b");
    unused.mark_restricted("c");
    assert_eq!(
        lines(unused),
        ["a: tool set_*", "a: tool y", "a: prompt x", "b", "d"]
    );
}

#[test]
fn a_resource_uses_the_grants_that_its_recorded_pattern_overlaps() {
    let mut unused = UnusedRules::of(&rules(&[
        "name: a, effect: allow, resources: ['note://a/*', 'note://b/*', 'note://c/*']",
    ]));
    unused.mark_granted("a", Kind::Resource, "note://a/*");
    unused.mark_granted("a", Kind::Resource, "note://b/{id}");
    assert_eq!(lines(unused), ["a: resource note://c/*"]);
}
