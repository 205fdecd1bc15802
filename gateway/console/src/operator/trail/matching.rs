//! Which records match the words of a search.

use mcp_pep_audit::reader::Prefilter;
use mcp_pep_audit::record::{ActionRecord, Decision, Text};
use mcp_pep_wire::Decimal;

/// A shorter word is not compared with ids, since it would start some of them by chance.
const MIN_ID_PREFIX: usize = 8;

/// The words of a search. A record must have each of them in one of its searched values.
#[derive(Default)]
pub(crate) struct Words(Vec<Word>);

struct Word {
    lower_case: String,
    /// How the trail spells the word, if it is a number that was typed in another way.
    number: Option<String>,
}

/// Returns the longest part of `text` that a stored line has as it is, in any case. JSON escapes
/// some characters, and a [`Prefilter`] knows the cases of ASCII only.
pub(super) fn needle(text: &str) -> &str {
    let is_plain = |letter: char| matches!(letter, ' '..='~') && !matches!(letter, '"' | '\\');
    let parts = text.split(|letter| !is_plain(letter));
    parts.max_by_key(|part| part.len()).unwrap_or_default()
}

/// Returns `text` in lower case, with no letter turned into an ASCII one. `to_lowercase` does that
/// to `İ` and to the Kelvin sign, and a [`Prefilter`] would then skip a line that matches.
fn fold_case(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '\u{130}' | '\u{212a}' => folded.push(letter),
            // Greek has two small sigmas for one capital.
            'ς' => folded.push('σ'),
            _ => folded.extend(letter.to_lowercase()),
        }
    }
    folded
}

impl Word {
    fn new(text: &str) -> Self {
        let digits = text.replace([',', '_'], "");
        let number = Decimal::parse(&digits).map(|number| number.to_string());
        Self {
            lower_case: fold_case(text),
            number: number.filter(|spelling| spelling != text),
        }
    }

    fn is_in(&self, value: &str) -> bool {
        fold_case(value).contains(&self.lower_case) || self.number.as_deref() == Some(value)
    }

    fn starts(&self, id: &str) -> bool {
        self.lower_case.len() >= MIN_ID_PREFIX && fold_case(id).starts_with(&self.lower_case)
    }
}

impl Words {
    pub(super) fn new(words: Vec<&str>) -> Self {
        Self(words.into_iter().map(Word::new).collect())
    }

    pub(crate) fn narrow(&self, prefilter: &mut Prefilter) {
        for word in &self.0 {
            if word.number.is_none() {
                prefilter.require(needle(&word.lower_case));
            }
        }
    }

    pub(crate) fn match_decision(&self, decision: &Decision) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let approval_id = decision.approval.as_ref().map(|approval| &approval.id);
        let ids = [
            Some(&decision.call_id),
            decision.trace_id.as_ref(),
            approval_id,
        ];
        self.are_in(&searched_values(decision), &ids)
    }

    /// `kind` is the action's type.
    pub(super) fn match_action(&self, kind: &Text, action: &ActionRecord) -> bool {
        let mut values = vec![kind, &action.user, &action.why];
        for member in [&action.server, &action.target, &action.vote, &action.rule] {
            values.extend(member);
        }
        values.extend(action.key.iter().chain(&action.labels).flatten());
        values.extend(action.party.iter().map(|party| &party.name));
        self.are_in(
            &values,
            &[action.approval_id.as_ref(), action.asked_in.as_ref()],
        )
    }

    fn are_in(&self, values: &[&Text], ids: &[Option<&Text>]) -> bool {
        self.0.iter().all(|word| {
            values.iter().any(|value| word.is_in(value))
                || ids.iter().flatten().any(|id| word.starts(id))
        })
    }
}

/// Returns the values in which words are looked for. Masked values and pseudonyms are left out, so
/// that nobody can test a guess at what they hide.
fn searched_values(decision: &Decision) -> Vec<&Text> {
    let mut values = vec![&decision.method, &decision.address];
    for member in [
        &decision.endpoint,
        &decision.tool,
        &decision.prompt,
        &decision.resource,
        &decision.client_name,
        &decision.workload,
        &decision.reason,
        &decision.cause,
        &decision.rule,
    ] {
        values.extend(member);
    }
    values.extend(decision.server.0.iter().map(|fields| &fields.server));
    if let Some(caller) = &decision.caller.0 {
        values.push(&caller.user);
        values.extend(caller.agent.iter().chain(&caller.client));
        values.extend(caller.delegation.iter().flatten());
    }
    values.extend(
        decision
            .labels
            .iter()
            .chain(&decision.labels_given)
            .flatten(),
    );
    for value in decision.values.iter().flatten() {
        values.extend(&value.clear);
    }
    if let Some(approval) = &decision.approval {
        values.extend(approval.votes.iter().map(|vote| &vote.user));
    }
    if let Some(observed) = &decision.observed {
        values.push(&observed.decision);
        values.extend(&observed.rule);
    }
    if let Some(claims) = &decision.unverified {
        values.extend(claims.0.iter().map(|(_, value)| value));
    }
    values
}
