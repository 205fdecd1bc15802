//! A list of steps happens whole or not at all.

use std::collections::BTreeMap;
use std::sync::Arc;

use mcp_pep_policy::Amount;
use mcp_pep_state::store::{Action, Applied, Mode, NEVER, Store, decode_amount};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tokio::task::JoinSet;

use crate::support::{Instance, PAST};

const SPACES: &[&str] = &["left", "right"];

#[derive(Clone, Debug)]
struct ModelStep {
    space: &'static str,
    key: &'static str,
    action: Action,
}

/// The live entries of one space, each as its amount and its expiry.
type ModelSpace = BTreeMap<&'static str, (u128, i64)>;

/// The store's contract, in memory. Every value is an amount, so that any action fits any key.
#[derive(Default)]
struct Model(BTreeMap<&'static str, ModelSpace>);

impl Model {
    fn apply(&mut self, steps: &[ModelStep], mode: Mode) -> Applied {
        for (index, step) in steps.iter().enumerate() {
            if !condition_holds(self.space(step.space), step) {
                return Err(index);
            }
        }
        if mode == Mode::Commit {
            for step in steps {
                write(self.space(step.space), step);
            }
        }
        Ok(())
    }

    fn space(&mut self, name: &'static str) -> &mut ModelSpace {
        self.0.entry(name).or_default()
    }

    fn list(&mut self, space: &'static str) -> BTreeMap<String, String> {
        self.space(space)
            .iter()
            .map(|(key, (amount, _))| (key.to_string(), encode(*amount)))
            .collect()
    }
}

fn condition_holds(space: &ModelSpace, step: &ModelStep) -> bool {
    let current = space.get(step.key).map(|(amount, _)| encode(*amount));
    let total: u128 = space.values().map(|(amount, _)| amount).sum();
    match &step.action {
        Action::Expect(expected) => current == *expected,
        Action::ExpectRoom(max) => current.is_some() || space.len() < *max,
        Action::Spend { amount, max, .. } => total + amount.0 <= max.0,
        _ => true,
    }
}

fn write(space: &mut ModelSpace, step: &ModelStep) {
    let (spent, expiry) = space.get(step.key).copied().unwrap_or((0, PAST));
    let entry = match &step.action {
        Action::Expect(_) | Action::ExpectRoom(_) => return,
        Action::Keep { expires, .. } if expiry >= *expires => return,
        Action::Clear => return space.clear(),
        // Which of two entries with one expiry goes is left open, so only a trim to none is modelled.
        Action::Trim(_) => return space.clear(),
        Action::Delete => (0, PAST),
        Action::Put { value, expires } | Action::Keep { value, expires } => {
            (value.parse().unwrap(), *expires)
        }
        Action::Spend {
            amount, expires, ..
        } => (spent + amount.0, *expires),
        Action::Refund(amount) => (spent.saturating_sub(amount.0), expiry),
    };
    space.insert(step.key, entry);
    space.retain(|_, (_, expires)| *expires != PAST);
}

fn encode(amount: u128) -> String {
    format!("{amount:039}")
}

fn any_action() -> impl Strategy<Value = Action> {
    let value = || (0..3_u128).prop_map(encode);
    let amount = |below: u128| (0..below).prop_map(Amount);
    let expiry = || select(&[PAST, NEVER - 1, NEVER][..]);
    prop_oneof![
           2 => proptest::option::of(value()).prop_map(Action::Expect),
           2 => (0..4_usize).prop_map(Action::ExpectRoom),
           3 => (value(), expiry()).prop_map(|(value, expires)| Action::Put { value, expires }),
           3 => (value(), expiry()).prop_map(|(value, expires)| Action::Keep { value, expires }),
           2 => Just(Action::Delete),
           1 => Just(Action::Clear),
    1 => Just(Action::Trim(0)),
           4 => (amount(4), amount(10), expiry())
               .prop_map(|(amount, max, expires)| Action::Spend { amount, max, expires }),
           2 => amount(4).prop_map(Action::Refund),
       ]
}

fn any_change() -> impl Strategy<Value = (Vec<ModelStep>, Mode)> {
    let step = (select(SPACES), select(&["a", "b", "c"][..]), any_action())
        .prop_map(|(space, key, action)| ModelStep { space, key, action });
    let mode = prop_oneof![4 => Just(Mode::Commit), 1 => Just(Mode::Try)];
    (vec(step, 0..5), mode)
}

async fn compare_with_model(
    store: &Store,
    changes: Vec<(Vec<ModelStep>, Mode)>,
) -> Result<(), TestCaseError> {
    let mut model = Model::default();
    for (model_steps, mode) in changes {
        let steps = model_steps
            .iter()
            .map(|step| step.action.clone().at(step.space, step.key))
            .collect();
        let applied = store.apply(steps, mode).await?;
        prop_assert_eq!(applied, model.apply(&model_steps, mode));
        for space in SPACES {
            prop_assert_eq!(store.list(space).await?, model.list(space));
        }
    }
    Ok(())
}

#[test]
fn the_store_agrees_with_a_model() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let instance = runtime.block_on(Instance::start());
    let mut runner = TestRunner::new(Config {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let outcome = runner.run(&vec(any_change(), 1..20), |changes| {
        runtime.block_on(instance.erase(SPACES));
        runtime.block_on(compare_with_model(&instance.store, changes))
    });
    outcome.unwrap();
}

#[tokio::test]
async fn concurrent_spending_through_two_instances_stops_at_the_maximum() {
    let first = Arc::new(Instance::start().await);
    let second = Arc::new(first.start_peer().await);
    let mut calls = JoinSet::new();
    for _ in 0..50 {
        for instance in [first.clone(), second.clone()] {
            let spend = Action::Spend {
                amount: Amount(1),
                max: Amount(70),
                expires: NEVER,
            };
            calls.spawn(async move { instance.commit([spend.at("account", "slice")]).await });
        }
    }
    let outcomes = calls.join_all().await;

    assert_eq!(outcomes.into_iter().filter(Result::is_ok).count(), 70);
    let spent = second.get("account", "slice").await.unwrap();
    assert_eq!(decode_amount(&spent), Amount(70));
}
