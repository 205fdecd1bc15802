//! The authorizers' answers that a case or `explain` states, since neither asks a real one.

use crate::{Answer, ExternalCheck, Question, Verdict};

/// What one authorizer is assumed to say of a call, and then of its result.
#[derive(Clone, Debug)]
pub struct AssumedAnswer {
    pub authorizer: String,
    pub(crate) on_call: Answer,
    pub(crate) on_result: Answer,
}

impl AssumedAnswer {
    pub const WORDS: [&str; 4] = ["allow", "deny", "deny_result", "unavailable"];

    /// `word` is one of [`Self::WORDS`].
    pub fn new(authorizer: &str, word: &str) -> Option<Self> {
        let (on_call, on_result) = match word {
            "allow" => (Answer::Allow, Answer::Allow),
            "deny" => (Answer::Deny, Answer::Deny),
            "deny_result" => (Answer::Allow, Answer::Deny),
            "unavailable" => (Answer::Unavailable, Answer::Unavailable),
            _ => return None,
        };
        Some(Self {
            authorizer: authorizer.to_owned(),
            on_call,
            on_result,
        })
    }
}

/// The first of `questions` that is not assumed to be allowed, with the verdict that follows from
/// it. `stage` picks the answer for the call, or that for its result.
pub(crate) fn first_not_allowed<'q>(
    questions: &'q [Question],
    assumed: &[AssumedAnswer],
    stage: fn(&AssumedAnswer) -> Answer,
) -> Option<(&'q ExternalCheck, Verdict)> {
    questions.iter().find_map(|question| {
        let check = &*question.check;
        let stated = assumed
            .iter()
            .rfind(|answer| answer.authorizer == check.authorizer);
        let verdict = match stated {
            Some(answer) => Verdict::of_answer(check, stage(answer))?,
            None => Verdict {
                decision: Verdict::UNANSWERED,
                rule: Some(check.rule.clone()),
            },
        };
        Some((check, verdict))
    })
}
