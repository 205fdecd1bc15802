//! Why a call was refused: the rules that came nearest, and what failed in each.

use crate::condition::{Condition, Environment, OnlyArguments, Root, Test, Truth};
use crate::decide::Match;
use crate::effective_scopes::EffectiveScopes;
use crate::rule::Rule;
use crate::{Context, Denial, Selection};

/// Any caller can repeat a refused call at will, so these bound its work and its record.
const MAX_ALLOWS_EXAMINED: usize = 64;
const MAX_RULES: usize = 3;
const MAX_REASONS: usize = 3;

/// A rule that refused a call, or an allow that did not grant it.
#[derive(Debug, PartialEq, Eq)]
pub struct NearMiss<'a> {
    pub rule: &'a str,
    pub effect: &'static str,
    /// What counted against the caller. These texts come from the policy, and never from the call.
    pub reasons: Vec<String>,
}

/// A part of a rule that counts against the caller.
enum Obstacle<'a> {
    Test(&'a Test, Truth<'a>),
    OtherArgument(&'a OnlyArguments),
    Scopes(Vec<&'a str>),
}

struct Examined<'a> {
    rule: &'a Rule,
    obstacles: Vec<Obstacle<'a>>,
}

impl Selection<'_> {
    /// The rule that refused the call, if any, and then the allows that came nearest to granting
    /// it. The list is empty if no allow is about the target, and `None` if no rule is to blame.
    pub fn near_misses<'s>(
        &'s self,
        context: &'s Context<'s>,
        denial: &Denial,
    ) -> Option<Vec<NearMiss<'s>>> {
        let scopes = EffectiveScopes::new(self.policy, context);
        let examine = |found| Examined::of(found, context, &scopes);
        let refusing = self
            .matches
            .iter()
            .find(|found| !found.rule.grants() && denial.rule() == Some(&found.rule.name))
            .map(examine);

        let mut allows: Vec<Examined<'s>> = Vec::new();
        let granting = self.matches.iter().filter(|found| found.rule.grants());
        for found in granting.take(MAX_ALLOWS_EXAMINED) {
            let allow = examine(found);
            if allow.obstacles.is_empty() {
                return refusing.map(|refusing| vec![refusing.describe()]);
            }
            allows.push(allow);
        }
        // Several patterns of one rule may match.
        allows.dedup_by(|left, right| left.rule.name == right.rule.name);
        allows.sort_by_key(Examined::distance);
        let nearest = refusing.iter().chain(&allows).take(MAX_RULES);
        Some(nearest.map(Examined::describe).collect())
    }
}

impl<'a> Examined<'a> {
    fn of(found: &'a Match<'a>, context: &'a Context<'a>, scopes: &EffectiveScopes<'_>) -> Self {
        let rule = found.rule;
        let mut obstacles = Vec::new();
        let missing: Vec<_> = scopes.missing(rule).map(|scope| scope.as_str()).collect();
        if !missing.is_empty() {
            obstacles.push(Obstacle::Scopes(missing));
        }
        let env = rule.env(context, &found.arguments);
        add_obstacles(&rule.when, &env, rule.grants(), &mut obstacles);
        Self { rule, obstacles }
    }

    /// A rule that is meant for other callers is further off than one that wants other arguments.
    fn distance(&self) -> (usize, usize) {
        let is_about_caller = |obstacle: &&Obstacle<'_>| match obstacle {
            Obstacle::Test(test, _) => matches!(test.path.root, Root::Caller(_) | Root::Claims),
            Obstacle::OtherArgument(_) | Obstacle::Scopes(_) => false,
        };
        let about_caller = self.obstacles.iter().filter(is_about_caller).count();
        (about_caller, self.obstacles.len())
    }

    fn describe(&self) -> NearMiss<'a> {
        let obstacles = self.obstacles.iter().take(MAX_REASONS);
        NearMiss {
            rule: &self.rule.name,
            effect: self.rule.effect_name(),
            reasons: obstacles.map(Obstacle::describe).collect(),
        }
    }
}

impl Obstacle<'_> {
    fn describe(&self) -> String {
        match self {
            Self::Test(test, truth) => {
                let text = test.display_for_audit(truth.to_option());
                match truth.cause {
                    Some(cause) => {
                        let path = cause.path.as_str();
                        format!("`{text}` is unknown: {path} must be {}", cause.expected)
                    }
                    None => format!("`{text}` is {}", truth.is_true),
                }
            }
            Self::OtherArgument(only) => format!("`{only}` is false"),
            Self::Scopes(scopes) => format!("the token lacks the scope {}", scopes.join(" and ")),
        }
    }
}

/// Evaluates each test once, and adds those that keep `condition` from being `favourable`.
fn add_obstacles<'a>(
    condition: &'a Condition,
    env: &Environment<'a>,
    favourable: bool,
    out: &mut Vec<Obstacle<'a>>,
) -> Truth<'a> {
    let length_before = out.len();
    let mut evaluate_each = |parts: &'a [Condition]| {
        let truths = parts
            .iter()
            .map(|part| add_obstacles(part, env, favourable, out));
        truths.collect::<Vec<_>>().into_iter()
    };
    let truth = match condition {
        Condition::AllOf(parts) => Truth::all(evaluate_each(parts), favourable),
        Condition::AnyOf(parts) => Truth::any(evaluate_each(parts), favourable),
        Condition::Not(part) => !add_obstacles(part, env, !favourable, out),
        Condition::Test(test) => {
            let truth = test.evaluate(env, favourable);
            out.push(Obstacle::Test(test, truth));
            truth
        }
        Condition::OnlyArguments(only) => {
            out.push(Obstacle::OtherArgument(only));
            only.evaluate(env.arguments)
        }
    };
    if truth.is(favourable) {
        out.truncate(length_before);
    }
    truth
}
