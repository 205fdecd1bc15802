//! The index and the matcher, against a scan that tries every rule by backtracking.

use mcp_pep_policy::{Target, Uri};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::{decide, policy, rules_text, seeded};

/// In these patterns, `1` stands for a variable and `2` for one that spans slashes.
fn fits(pattern: &[char], name: &[char]) -> bool {
    let Some((first, rest)) = pattern.split_first() else {
        return name.is_empty();
    };
    (0..=name.len()).any(|length| {
        let (taken, left) = name.split_at(length);
        let takes = match first {
            '*' => true,
            '?' => length == 1,
            '1' => length > 0 && !taken.contains(&'/'),
            '2' => length > 0,
            letter => taken == [*letter],
        };
        takes && fits(rest, left)
    })
}

/// Each rule is whether it denies, and its patterns.
fn scan(rules: &[(bool, Vec<String>)], name: &str) -> String {
    let first = |denies: bool| {
        let letters = |text: &str| {
            Vec::from_iter(
                if denies {
                    text.to_lowercase()
                } else {
                    text.into()
                }
                .chars(),
            )
        };
        let matches = |pattern: &String| fits(&letters(pattern), &letters(name));
        rules
            .iter()
            .position(|(effect, patterns)| *effect == denies && patterns.iter().any(matches))
    };
    match (first(true), first(false)) {
        (Some(rule), _) => format!("denied by r{rule}"),
        (None, Some(rule)) => format!("allowed by r{rule}"),
        (None, None) => "not granted".into(),
    }
}

fn text(rules: &[(bool, Vec<String>)], key: &str, spell: impl Fn(&String) -> String) -> String {
    let rule = |(at, (denies, patterns)): (usize, &(bool, Vec<String>))| {
        let patterns: Vec<_> = patterns.iter().map(&spell).collect();
        format!(
            "name: r{at}, effect: {}, {key}: {patterns:?}",
            if *denies { "deny" } else { "allow" }
        )
    };
    rules_text(&rules.iter().enumerate().map(rule).collect::<Vec<_>>())
}

fn template(pattern: &str) -> String {
    let spell = |(at, letter)| match letter {
        '1' => format!("{{v{at}}}"),
        '2' => format!("{{+v{at}}}"),
        _ => String::from(letter),
    };
    format!(
        "x:{}",
        pattern.char_indices().map(spell).collect::<String>()
    )
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn for_names(
        rules in vec((prop::bool::weighted(0.3), vec("[abAéÉ*?]{1,4}", 1..3)), 1..9),
        names in vec("[abABéÉ]{1,5}", 20),
    ) {
        let policy = policy(&text(&rules, "tools", String::clone));
        for name in names {
            prop_assert_eq!(decide(&policy, "", Target::Tool(&name), "{}"), scan(&rules, &name), "{}", name);
        }
    }

    #[test]
    fn for_uris(
        rules in vec((prop::bool::weighted(0.3), vec("[aAø/*12]{1,4}", 1..3)), 1..9),
        paths in vec("[aAø]{1,2}(/[aAø]{1,2}){0,2}", 20),
    ) {
        let policy = policy(&text(&rules, "resources", |pattern| template(pattern)));
        for path in paths {
            let uri = Uri::parse(&format!("x:{path}")).unwrap();
            prop_assert_eq!(decide(&policy, "", Target::Resource(&uri), "{}"), scan(&rules, &path), "{}", path);
        }
    }
}
