//! What must still be done before an allowed call is sent: authorizers, approvals, budgets and
//! handles. The policy says what; the state lives in the server's store.

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_wire::json::{self, Depth, Document};

use crate::condition::{Environment, Lookup, UnknownCause, Value};
use crate::{Amount, Approval, BucketKey, ClaimPath, Path, Question, Target};

#[derive(Clone, Debug)]
pub struct Obligations {
    /// What authorizers must permit, sorted by rule.
    pub questions: Vec<Question>,
    /// The approvals that the call needs, all of them, sorted by rule.
    pub approvals: Vec<Arc<Approval>>,
    /// The charges, at most one for each budget.
    pub charges: Vec<Charge>,
    /// Handles in the arguments, which must be this caller's.
    pub handles_used: Vec<(Arc<Handle>, String)>,
    /// Handles in the result, which become this caller's.
    pub handles_issued: Vec<Arc<Handle>>,
}

#[derive(Debug)]
pub struct Budget {
    pub name: String,
    pub max: Amount,
    pub window: Duration,
    pub per: BucketKey,
}

#[derive(Clone, Debug)]
pub struct Charge {
    pub budget: Arc<Budget>,
    pub key: Vec<String>,
    pub amount: Amount,
    /// The arguments summed so far, so that two entries cannot count one twice.
    counted: Vec<Option<Path>>,
}

#[derive(Debug)]
pub struct Handle {
    pub name: String,
    pub expires: Duration,
    pub(crate) result: ClaimPath,
    pub(crate) argument: Path,
    pub(crate) optional: bool,
}

impl Handle {
    /// The handle in a tool's result: in `structuredContent`, or else in the JSON of its text
    /// content.
    pub fn find_in(&self, result: json::Value<'_>) -> Option<String> {
        let found_in = |root: json::Value<'_>| identifier(Value::of_json(root.at(&self.result)?));
        let in_text = |item: json::Value<'_>| {
            let text = item.get("text")?.text()?;
            let document = Document::parse(text.as_bytes(), Depth::indexed(self.depth())).ok()?;
            found_in(document.root())
        };
        result
            .get("structuredContent")
            .and_then(found_in)
            .or_else(|| result.get("content")?.elements().find_map(in_text))
    }

    /// The id in one value of the handle's argument. The error says what the value must be.
    fn id_in(&self, found: Lookup<'_>) -> Result<Option<String>, &'static str> {
        const EXPECTED: &str = "a string or a number";
        match found {
            // The server would read this as a neighbouring id, which may be another caller's.
            Lookup::Value(Value::Number(number)) if number.is_rounded_integer() => {
                Err("an integer with no point or exponent")
            }
            Lookup::Value(value) => identifier(value).map(Some).ok_or(EXPECTED),
            Lookup::Absent | Lookup::NoElement if self.optional => Ok(None),
            _ => Err(EXPECTED),
        }
    }

    /// How many keys deep the handle lies in a result.
    pub fn depth(&self) -> usize {
        self.result.len()
    }
}

fn identifier(value: Value<'_>) -> Option<String> {
    matches!(value, Value::Text(_) | Value::Number(_)).then(|| value.canonical_text().into_owned())
}

impl Obligations {
    pub const NONE: Self = Self {
        questions: Vec::new(),
        approvals: Vec::new(),
        charges: Vec::new(),
        handles_used: Vec::new(),
        handles_issued: Vec::new(),
    };

    /// Whether nothing is to be met in the store. Authorizers are asked without it.
    pub fn is_empty(&self) -> bool {
        self.approvals.is_empty()
            && self.charges.is_empty()
            && self.handles_used.is_empty()
            && self.handles_issued.is_empty()
    }

    /// Adds an approval. A rule's matches are adjacent, so a repeat can only be the last one.
    pub(crate) fn add_approval<'a>(
        &mut self,
        approval: &'a Arc<Approval>,
        env: &Environment<'_>,
    ) -> Result<(), UnknownCause<'a>> {
        if let Some(path) = &approval.same
            && approval.shared_claim(env.context.caller).is_none()
        {
            return Err(UnknownCause {
                path,
                expected: "one string or number",
            });
        }
        let last = self.approvals.last();
        if !last.is_some_and(|last| Arc::ptr_eq(last, approval)) {
            self.approvals.push(approval.clone());
        }
        Ok(())
    }

    /// Charges `budget` the total of the argument `sum`, or 1 if there is no `sum`.
    pub(crate) fn add_charge<'a>(
        &mut self,
        budget: &'a Arc<Budget>,
        sum: &'a Option<Path>,
        as_number: bool,
        env: &Environment<'_>,
        target: Target<'_>,
    ) -> Result<(), UnknownCause<'a>> {
        let amount = match sum {
            Some(path) => total(path, env, as_number)?,
            None => Amount::ONE,
        };
        let is_for_budget = |charge: &&mut Charge| Arc::ptr_eq(&charge.budget, budget);
        if let Some(charge) = self.charges.iter_mut().find(is_for_budget) {
            if !charge.counted.contains(sum) {
                charge.amount = charge.amount.plus(amount);
                charge.counted.push(sum.clone());
            }
            return Ok(());
        }
        let mut key = Vec::new();
        let add_part = |part: &str| key.push(part.to_owned());
        if let Err(path) = budget.per.key(env.context, Some(target), add_part) {
            return Err(UnknownCause {
                path,
                expected: "present",
            });
        }
        self.charges.push(Charge {
            budget: budget.clone(),
            key,
            amount,
            counted: vec![sum.clone()],
        });
        Ok(())
    }

    /// Adds each id that the call passes in the handle's argument.
    pub(crate) fn add_used_handle<'a>(
        &mut self,
        handle: &'a Arc<Handle>,
        env: &Environment<'_>,
    ) -> Result<(), UnknownCause<'a>> {
        let path = &handle.argument;
        let mut outcome = Ok(());
        path.visit(env, &mut |found| match handle.id_in(found) {
            Ok(Some(id)) => self.handles_used.push((handle.clone(), id)),
            Ok(None) => {}
            Err(expected) => outcome = Err(UnknownCause { path, expected }),
        });
        outcome
    }
}

/// The sum of the values at `path`, each of which must be an amount.
fn total<'a>(
    path: &'a Path,
    env: &Environment<'_>,
    as_number: bool,
) -> Result<Amount, UnknownCause<'a>> {
    let mut total = Some(Amount::default());
    path.visit(env, &mut |found| {
        let amount = match &found {
            Lookup::Value(value) => value
                .number(as_number)
                .and_then(|number| Amount::of(&number)),
            _ => None,
        };
        total = total.zip(amount).map(|(total, amount)| total.plus(amount));
    });
    total.ok_or(UnknownCause {
        path,
        expected: Amount::EXPECTED,
    })
}
