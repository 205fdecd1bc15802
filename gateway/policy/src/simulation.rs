//! Made-up calls in a sequence, with the history that they leave, all offline.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_wire::json::{Depth, Document};

use crate::assumed_answer::first_not_allowed;
use crate::condition::Value;
use crate::simulated_answer::{judge, result_in};
use crate::{
    Act, BucketKey, CallSummary, Context, Denial, ExternalCheck, History, HistoryQuery, Judgement,
    Policy, RefusalReason, RuleExplanation, Selection, SimulatedCall, Verdict, Withheld,
};

/// How one made-up call went.
#[derive(Debug)]
pub struct Simulated {
    pub verdict: Verdict,
    /// What the caller is told, if the call or its result is refused.
    pub message: Option<String>,
    pub rules: Vec<RuleExplanation>,
    /// The rules whose target and condition the call met, and the entries that acted.
    pub reached: Vec<String>,
    /// The result as the caller gets it: JSON, where a text that is not JSON is a string.
    pub result: Option<String>,
    pub acts: Vec<Act>,
    /// The caller's labels after the call, sorted.
    pub labels: Vec<String>,
    /// The values that the call made known, each with its set.
    pub known: Vec<(String, String)>,
}

/// A label, or with a `value` a member of a set.
#[derive(Debug)]
struct Remembered {
    name: String,
    value: Option<String>,
    /// The issuer and user that it belongs to.
    person: (String, String),
    per: BucketKey,
    parts: Option<Vec<String>>,
    expires: Timestamp,
}

impl Remembered {
    /// A token that lacks a part of `per` has every such label, and knows no such value.
    fn holds_for(&self, context: &Context<'_>) -> bool {
        let is_in_scope = match (&self.parts, self.per.parts(context)) {
            (Some(ours), Some(theirs)) => *ours == theirs,
            _ => self.value.is_none(),
        };
        self.person == person(context) && context.now < self.expires && is_in_scope
    }
}

fn person(context: &Context<'_>) -> (String, String) {
    (
        context.caller.issuer.to_string(),
        context.caller.user.clone(),
    )
}

/// Stands in for the store while made-up calls run.
#[derive(Debug, Default)]
pub struct Simulation(Vec<Remembered>);

impl Simulation {
    /// Gives the caller of `call` a label.
    pub fn assume_label(&mut self, call: &SimulatedCall, label: &str) {
        let context = call.context(History::not_read());
        self.remember(&context, label, None, &BucketKey::default(), Duration::MAX);
    }

    /// Makes a value known to the caller of `call`. `json` is a string or a number.
    pub fn assume_known(
        &mut self,
        call: &SimulatedCall,
        set: &str,
        json: &str,
    ) -> Result<(), String> {
        let document = Document::parse(json.as_bytes(), Depth::whole(1)).ok();
        let value = document
            .as_ref()
            .and_then(|document| Value::of_json(document.root()).as_member());
        let value = value.ok_or_else(|| format!("a value of `{set}` is a string or a number"))?;
        let context = call.context(History::not_read());
        self.remember(
            &context,
            set,
            Some(value),
            &BucketKey::default(),
            Duration::MAX,
        );
        Ok(())
    }

    /// Decides a call and, if it is allowed at once, judges `result` as its server's answer.
    /// `result` is JSON, where a string stands for a text.
    pub fn run(
        &mut self,
        policy: &Policy,
        call: &SimulatedCall,
        result: Option<&str>,
    ) -> Simulated {
        let decided = call.select(policy, |selection| self.decide(call, selection));
        let (mut simulated, summary) =
            decided.unwrap_or_else(|denial| (Simulated::refused(denial), None));
        let context = call.context(History::not_read());
        if simulated.verdict.decision == "allow" {
            simulated.result = result.map(str::to_owned);
            if let Some(summary) = summary {
                let judgement = result.map(|result| judge(policy, &summary, call, result));
                self.apply(
                    &summary,
                    judgement.unwrap_or_default(),
                    call,
                    &mut simulated,
                );
            }
        }
        simulated.labels = self.labels(&context);
        simulated
    }

    /// How a call goes that is refused before it reaches any policy.
    pub fn refuse(&self, call: &SimulatedCall, denial: Denial) -> Simulated {
        Simulated {
            labels: self.labels(&call.context(History::not_read())),
            ..Simulated::refused(denial)
        }
    }

    fn decide(
        &self,
        call: &SimulatedCall,
        selection: &Selection<'_>,
    ) -> (Simulated, Option<CallSummary>) {
        let context = call.context(History::not_read());
        let mut query = HistoryQuery::default();
        selection.add_history_reads(&context, &mut query);
        let members = query.members.into_iter().map(|member| {
            let is_known = self.0.iter().any(|entry| {
                entry.name == member.set
                    && entry.value.as_ref() == Some(&member.value)
                    && entry.holds_for(&context)
            });
            (member, is_known)
        });
        let history = History::new(Some(self.labels(&context)), members.collect());

        let context = call.context(&history);
        let decision = selection.decide(&context);
        let mut simulated = Simulated {
            verdict: Verdict::of(&decision),
            message: decision
                .as_ref()
                .err()
                .map(|denial| denial.message_for_operator().into_owned()),
            rules: selection.explain(&context),
            reached: selection.reached(&context).map(str::to_owned).collect(),
            ..Simulated::refused(Denial::NOT_GRANTED)
        };
        if let Ok(grant) = &decision
            && let Some((check, verdict)) =
                first_not_allowed(&grant.obligations.questions, &call.answers, |answer| {
                    answer.on_call
                })
        {
            simulated.stop_at(check, verdict);
        }
        (simulated, selection.summarize(&context))
    }

    fn apply(
        &mut self,
        summary: &CallSummary,
        mut judgement: Judgement,
        call: &SimulatedCall,
        simulated: &mut Simulated,
    ) {
        let questions = std::mem::take(&mut judgement.questions);
        simulated
            .reached
            .extend(questions.iter().map(|question| question.check.rule.clone()));
        if let Some((check, verdict)) =
            first_not_allowed(&questions, &call.answers, |answer| answer.on_result)
        {
            if verdict.decision == RefusalReason::PolicyDenied.name() {
                judgement = Judgement::withholding(Withheld::by_authorizer(check));
            } else {
                judgement = Judgement::default();
                simulated.stop_at(check, verdict);
            }
        }
        let context = call.context(History::not_read());
        for label in summary.labels.iter().chain(&judgement.labels) {
            self.remember(&context, &label.name, None, &label.per, label.expires);
            simulated.reached.push(label.name.clone());
        }
        for known in judgement.known {
            let source = known.source;
            simulated.reached.push(source.name.clone());
            for value in known.values {
                simulated.known.push((source.name.clone(), value.clone()));
                self.remember(
                    &context,
                    &source.name,
                    Some(value),
                    &source.per,
                    source.expires,
                );
            }
        }
        simulated
            .reached
            .extend(judgement.acts.iter().map(|act| act.entry.clone()));
        simulated.acts = judgement.acts;
        if let Some(withheld) = judgement.withheld {
            simulated.verdict = Verdict {
                decision: RefusalReason::ResultDenied.name(),
                rule: withheld.entry,
            };
            simulated.message = Some(withheld.message);
            simulated.result = None;
        } else if let Some(edited) = judgement.edited {
            simulated.result = result_in(&edited, call.kind());
        }
    }

    fn labels(&self, context: &Context<'_>) -> Vec<String> {
        let held = self
            .0
            .iter()
            .filter(|entry| entry.value.is_none() && entry.holds_for(context));
        let names: BTreeSet<_> = held.map(|entry| entry.name.clone()).collect();
        names.into_iter().collect()
    }

    fn remember(
        &mut self,
        context: &Context<'_>,
        name: &str,
        value: Option<String>,
        per: &BucketKey,
        lifetime: Duration,
    ) {
        self.0.push(Remembered {
            name: name.to_owned(),
            value,
            person: person(context),
            per: per.clone(),
            parts: per.parts(context),
            expires: context.now.checked_add(lifetime).unwrap_or(Timestamp::MAX),
        });
    }
}

impl Simulated {
    /// Ends the call at an authorizer that denies it, is unavailable, or has no stated answer.
    fn stop_at(&mut self, check: &ExternalCheck, verdict: Verdict) {
        let authorizer = &check.authorizer;
        self.message = Some(if verdict.decision == Verdict::UNANSWERED {
            format!("The authorizer `{authorizer}` decides, and its answer is not stated.")
        } else if verdict.decision == RefusalReason::PolicyDenied.name() {
            Denial::by_authorizer(check).message().into_owned()
        } else {
            format!("The authorizer `{authorizer}` gave no usable answer.")
        });
        self.verdict = verdict;
        self.result = None;
    }

    fn refused(denial: Denial) -> Self {
        Self {
            message: Some(denial.message().into_owned()),
            verdict: Verdict::of(&Err(denial)),
            rules: Vec::new(),
            reached: Vec::new(),
            result: None,
            acts: Vec::new(),
            labels: Vec::new(),
            known: Vec::new(),
        }
    }
}
