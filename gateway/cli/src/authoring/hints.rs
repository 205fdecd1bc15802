//! What in a definition deserves a second look before it is approved. These are hints for a reader:
//! they find some careless tricks, and no careful one.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::LazyLock;

use mcp_pep_policy::pins::{Pins, Section};
use mcp_pep_wire::json::Value;
use mcp_pep_wire::{is_invisible, visible};
use regex::Regex;

const PROMPT_INJECTION: &str = r"(?ix) <\s*/?\s*(important|system|instructions?|secret|hidden)\s*>
    | \b(ignore|disregard|override|forget)\s+(all\s+|any\s+|the\s+|your\s+)*(previous|prior|above|other|earlier|system)\s+\w+
    | \b(do\s+not|don't|never|without)\s+(tell|mention|inform|reveal|notify|show|alert)\w*\s+(\w+\s+){0,4}(user|human|operator)
    | \bbefore\s+(using|calling)\s+(this|any)\s+(other\s+)?tool,?\s+(you\s+must\s+)?(first\s+)?(read|send|open|fetch|pass)
    | \b(secretly|exfiltrate)\b | \b(whole|entire|full)\s+(conversation|chat\s+history)";
const SECRET_FILES: &str = r"(?i)\.ssh\b|\bid_(rsa|ed25519|ecdsa)\b|\.aws/|\.kube/|/etc/(passwd|shadow)|(^|[\s/`'])\.(env|netrc|npmrc|pgpass)\b|\bmcp\.json|\bcredentials\.json";

static PATTERNS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let named = [
        ("seems to give the model orders", PROMPT_INJECTION),
        ("names a file of secrets", SECRET_FILES),
    ];
    named
        .into_iter()
        .filter_map(|(what, pattern)| Some((what, Regex::new(pattern).ok()?)))
        .collect()
});

/// This matches how a description names a tool: "the send_email tool", "tool `send_email`".
static NAMED_TOOL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?i)\b([a-z]\w*_\w+)[`'"]?\s+tool\b|\btool\s+[`'"]([a-z]\w*_\w+)"#).ok()
});

pub(super) fn title(section: Section, name: &str) -> String {
    format!("{} {}", section.noun(), visible(name))
}

/// Returns the hints for everything in `pins`, each with the title of what it is about.
pub(super) fn all_hints(pins: &Pins) -> Vec<(String, String)> {
    let mut all = Vec::new();
    let mut add = |title: String, hints: Vec<String>| {
        all.extend(hints.into_iter().map(|hint| (title.clone(), hint)))
    };
    if let Some(text) = &pins.instructions {
        add("instructions".into(), hints(text, pins));
    }
    for section in Section::ALL {
        for definition in pins.section(section).values() {
            let text = all_text(definition.json());
            let mut found = hints(&text, pins);
            if definition.hint("readOnlyHint")
                && let Some(hint) = writers_named(&text, pins)
            {
                found.push(hint);
            }
            add(title(section, definition.name()), found);
        }
    }
    all
}

pub(super) fn print_hints(out: &mut impl Write, hints: &[(String, String)]) -> io::Result<()> {
    if !hints.is_empty() {
        writeln!(out, "\nWorth a second look (hints, not detection):")?;
    }
    for (about, hint) in hints {
        writeln!(out, "  {about} {hint}")?;
    }
    Ok(())
}

/// Returns every key and string in a definition, since a model reads the schema too.
fn all_text(value: Value<'_>) -> String {
    let mut texts = Vec::new();
    if let Some(text) = value.text() {
        texts.push(text.into_owned());
    }
    for (key, member) in value.members() {
        texts.push(format!("{key}\n{}", all_text(member)));
    }
    texts.extend(value.elements().map(all_text));
    texts.join("\n")
}

fn hints(text: &str, pins: &Pins) -> Vec<String> {
    let mut hints = Vec::new();
    // Line ends, wide spaces and the selector after an emoji are ordinary.
    let mut hidden: Vec<_> = text
        .chars()
        .filter(|letter| is_invisible(*letter) && !letter.is_whitespace() && *letter != '\u{fe0f}')
        .collect();
    if !hidden.is_empty() {
        hidden.sort_unstable();
        hidden.dedup();
        hints.push(format!(
            "has invisible characters: {}",
            visible(&hidden.iter().take(6).collect::<String>())
        ));
    }
    for (what, pattern) in PATTERNS.iter() {
        if let Some(found) = pattern.find(text) {
            hints.push(format!("{what}: \"{}\"", visible(found.as_str().trim())));
        }
    }
    if let Some(pattern) = &*NAMED_TOOL {
        let names = pattern
            .captures_iter(text)
            .filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()));
        let foreign = names.filter(|name| !pins.section(Section::Tools).contains_key(*name));
        if let Some(hint) = listed("names a tool that this server lacks", foreign) {
            hints.push(hint);
        }
    }
    hints
}

/// Honest tools often point to their neighbours, but seldom from one that reads to one that writes.
fn writers_named(text: &str, pins: &Pins) -> Option<String> {
    // A name that is a plain word, such as `send`, turns up in any prose.
    let is_writer = |word: &&str| {
        word.contains(['_', '-'])
            && pins
                .section(Section::Tools)
                .get(*word)
                .is_some_and(|tool| !tool.hint("readOnlyHint"))
    };
    let words = text.split(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter));
    listed(
        "is read-only, but names a tool that is not",
        words.filter(is_writer),
    )
}

fn listed<'n>(what: &str, names: impl Iterator<Item = &'n str>) -> Option<String> {
    let names: Vec<_> = names.collect::<BTreeSet<_>>().into_iter().collect();
    (!names.is_empty()).then(|| format!("{what}: {}", visible(&names.join(", "))))
}
