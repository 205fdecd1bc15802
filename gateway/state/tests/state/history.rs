//! A person's labels and known values.

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_auth::caller::Owner;
use mcp_pep_policy::{
    BucketKey, Caller, HistoryQuery, KnownValues, Label, Origin, SetMember, Target,
};
use mcp_pep_state::error::StoreError;
use mcp_pep_state::history::{KnownSets, LabelSource, PersonHistory};
use mcp_pep_state::store::{META, NEVER};
use mcp_pep_wire::json::{Depth, Document};
use serde_json::{Value, json};

use crate::support::{ISSUER, Instance, caller, context, other_keys, policy, put, user};

const HOUR: Duration = Duration::from_secs(3600);
const BY_JOB: &[&str] = &["claims.job"];

fn history<'a>(instance: &'a Instance, user: &str) -> PersonHistory<'a> {
    PersonHistory::new(&instance.store, &instance.keys, ISSUER, user)
}

fn ann_in_job(job: u32) -> Caller {
    caller(&json!({ "sub": "ann", "job": job }))
}

fn narrowed_by(paths: &[&str]) -> BucketKey {
    let paths: Vec<_> = paths.iter().map(|path| (*path).to_owned()).collect();
    BucketKey::of_paths(&paths).unwrap()
}

fn label(name: &str, expires: Duration, per: &[&str]) -> Arc<Label> {
    Arc::new(Label {
        name: name.to_owned(),
        expires,
        per: narrowed_by(per),
    })
}

async fn give(history: &PersonHistory<'_>, caller: &Caller, label: Arc<Label>, call_id: &str) {
    let given_by = LabelSource {
        call_id: call_id.to_owned(),
        ..LabelSource::default()
    };
    let given = history.give(&[label], &context(caller), &given_by).await;
    given.unwrap();
}

async fn labels_of(
    history: &PersonHistory<'_>,
    caller: &Caller,
) -> Result<Vec<String>, StoreError> {
    let query = HistoryQuery {
        reads_labels: true,
        ..HistoryQuery::default()
    };
    let recalled = history
        .recall(&query, &KnownSets::new(), &context(caller))
        .await?;
    Ok(recalled.history.labels.unwrap())
}

async fn is_labelled(history: &PersonHistory<'_>, caller: &Caller) -> bool {
    !labels_of(history, caller).await.unwrap().is_empty()
}

/// Adds to `payees` what a result holds, under an entry with these further `settings`.
async fn add_payees(history: &PersonHistory<'_>, caller: &Caller, settings: &str, payees: Value) {
    let policy = policy(&format!(
        "rules: [{{ name: all, effect: allow, tools: list }}]\n\
         known: [{{ name: payees, tools: list, values: [result.to], {settings} }}]"
    ));
    let context = context(caller);
    let selection = policy.select(Target::Tool("list"), None);
    let summary = selection.summarize(&context).unwrap();
    let result = json!({ "content": [], "structuredContent": { "to": payees } });
    let answer = json!({ "jsonrpc": "2.0", "id": 1, "result": result }).to_string();
    let answer = Document::parse(answer.as_bytes(), Depth::whole(32)).unwrap();
    let origin = Origin::Call(&summary);
    let judgement = policy.judge(origin, &context, &answer);
    let added = history.add_known(&judgement.known[0], &context).await;
    added.unwrap();
}

async fn is_known(
    history: &PersonHistory<'_>,
    caller: &Caller,
    (set, per): (&str, &[&str]),
    value: Value,
) -> bool {
    let member = SetMember {
        set: set.to_owned(),
        value: value.to_string(),
    };
    let query = HistoryQuery {
        reads_labels: false,
        members: [member.clone()].into(),
    };
    let sets = KnownSets::from([(set.to_owned(), narrowed_by(per))]);
    let recalled = history.recall(&query, &sets, &context(caller)).await;
    recalled.unwrap().history.members[&member]
}

#[tokio::test]
async fn a_label_belongs_to_one_user_at_one_issuer_on_every_instance() {
    let first = Instance::start().await;
    let ann = user("ann");
    for name in ["untrusted", "private"] {
        give(&history(&first, "ann"), &ann, label(name, HOUR, &[]), "1").await;
    }

    let second = first.start_peer().await;
    let other_client = caller(&json!({ "sub": "ann", "azp": "other" }));
    let labels = labels_of(&history(&second, "ann"), &other_client).await;
    assert_eq!(labels.unwrap(), ["private", "untrusted"]);
    assert!(!is_labelled(&history(&second, "bob"), &user("bob")).await);
    let namesake = PersonHistory::new(&second.store, &second.keys, "https://other.test", "ann");
    assert!(!is_labelled(&namesake, &ann).await);
}

#[tokio::test]
async fn a_label_keeps_its_longest_life_and_the_call_that_gave_that() {
    let instance = Instance::start().await;
    let history = history(&instance, "ann");
    let ann = user("ann");
    give(&history, &ann, label("a", Duration::ZERO, &[]), "expired").await;
    assert!(!is_labelled(&history, &ann).await);

    for (hours, call_id, kept) in [
        (2, "first", "first"),
        (1, "shorter", "first"),
        (3, "longer", "longer"),
    ] {
        give(&history, &ann, label("a", HOUR * hours, &[]), call_id).await;
        let labels = history.labels().await.unwrap();
        assert_eq!(labels.len(), 1);
        assert_eq!(labels[0].given_by.call_id, kept);
    }
}

#[tokio::test]
async fn a_token_that_lacks_what_narrows_a_label_has_it_and_gives_it_to_all() {
    let instance = Instance::start().await;
    let history = history(&instance, "ann");
    give(&history, &ann_in_job(1), label("a", HOUR, BY_JOB), "1").await;
    assert!(is_labelled(&history, &ann_in_job(1)).await);
    assert!(is_labelled(&history, &user("ann")).await);
    assert!(!is_labelled(&history, &ann_in_job(2)).await);

    give(&history, &user("ann"), label("a", HOUR, BY_JOB), "2").await;
    assert!(is_labelled(&history, &ann_in_job(2)).await);
    assert_eq!(labels_of(&history, &ann_in_job(1)).await.unwrap(), ["a"]);
}

#[tokio::test]
async fn past_200_entries_a_label_is_the_whole_persons_and_takes_no_more_room() {
    let instance = Instance::start().await;
    let history = history(&instance, "ann");
    for job in (1..=200).chain([1]) {
        give(&history, &ann_in_job(job), label("a", HOUR, BY_JOB), "1").await;
    }
    assert!(!is_labelled(&history, &ann_in_job(0)).await);

    for job in 201..=205 {
        give(&history, &ann_in_job(job), label("a", HOUR, BY_JOB), "1").await;
    }
    assert!(is_labelled(&history, &ann_in_job(0)).await);
    assert_eq!(history.labels().await.unwrap().len(), 201);
}

#[tokio::test]
async fn clearing_takes_the_named_labels_from_the_shadow_history_too() {
    let instance = Instance::start().await;
    let live = history(&instance, "ann");
    let shadow = live.shadow();
    let ann = ann_in_job(1);
    give(&shadow, &ann, label("a", HOUR, BY_JOB), "1").await;
    assert!(!is_labelled(&live, &ann).await);
    give(&live, &ann, label("a", HOUR, BY_JOB), "1").await;
    give(&live, &ann, label("b", HOUR, &[]), "1").await;

    let mut labels = live.labels().await.unwrap();
    labels.retain(|label| label.name == "a");
    instance.commit(live.steps_to_clear(&labels)).await.unwrap();
    assert_eq!(labels_of(&live, &ann).await.unwrap(), ["b"]);
    assert!(!is_labelled(&shadow, &ann).await);
}

#[tokio::test]
async fn a_damaged_label_counts_for_the_whole_person_until_it_is_cleared() {
    let instance = Instance::start().await;
    let history = history(&instance, "ann");
    // Replicas of different versions share the space's name, so it is spelled out here.
    let person = Owner::of_person(ISSUER, "ann");
    let space = format!(
        "labels:{}",
        instance.keys.fingerprint(&person, &["labels", ""])
    );
    for key in [":a", "0123abcd:a"] {
        instance
            .commit([put("{", NEVER).at(&space, key)])
            .await
            .unwrap();
        assert_eq!(labels_of(&history, &ann_in_job(1)).await.unwrap(), ["a"]);

        let steps = history.steps_to_clear(&history.labels().await.unwrap());
        instance.commit(steps).await.unwrap();
        assert!(!is_labelled(&history, &ann_in_job(1)).await, "{key}");
    }
}

#[tokio::test]
async fn a_store_that_lost_its_data_neither_reads_nor_gives_a_label() {
    let instance = Instance::start().await;
    let history = history(&instance, "ann");
    let ann = user("ann");
    instance.erase(&[META]).await;
    instance.sync_with_store().await;
    assert_eq!(labels_of(&history, &ann).await, Err(StoreError::Lost));
    let given = history
        .give(
            &[label("a", HOUR, &[])],
            &context(&ann),
            &LabelSource::default(),
        )
        .await;
    assert_eq!(given, Err(StoreError::Lost));
}

#[tokio::test]
async fn a_value_is_known_exactly_in_its_set_to_its_person_and_under_its_keys() {
    let instance = Instance::start().await;
    let anns = history(&instance, "ann");
    let ann = user("ann");
    add_payees(&anns, &ann, "expires: 1h", json!(["Acme", 5])).await;

    let payees = ("payees", &[][..]);
    for (value, expected) in [
        (json!("Acme"), true),
        (json!(5), true),
        (json!("acme"), false),
        (json!("5"), false),
    ] {
        assert_eq!(
            is_known(&anns, &ann, payees, value.clone()).await,
            expected,
            "{value}"
        );
    }
    assert!(!is_known(&anns, &ann, ("contacts", &[]), json!("Acme")).await);
    let keys = other_keys();
    let under_other_keys = PersonHistory::new(&instance.store, &keys, ISSUER, "ann");
    for other in [history(&instance, "bob"), anns.shadow(), under_other_keys] {
        assert!(!is_known(&other, &ann, payees, json!("Acme")).await);
    }
}

#[tokio::test]
async fn a_token_that_lacks_what_narrows_a_set_knows_nothing_and_adds_nothing() {
    let instance = Instance::start().await;
    let history = history(&instance, "ann");
    add_payees(
        &history,
        &ann_in_job(1),
        "per: [claims.job]",
        json!(["one"]),
    )
    .await;
    add_payees(&history, &user("ann"), "per: [claims.job]", json!(["none"])).await;

    let payees = ("payees", BY_JOB);
    assert!(is_known(&history, &ann_in_job(1), payees, json!("one")).await);
    assert!(!is_known(&history, &ann_in_job(2), payees, json!("one")).await);
    assert!(!is_known(&history, &user("ann"), payees, json!("one")).await);
    for caller in [user("ann"), ann_in_job(1)] {
        assert!(!is_known(&history, &caller, payees, json!("none")).await);
    }
}

#[tokio::test]
async fn a_full_set_forgets_what_would_expire_first() {
    let instance = Instance::start().await;
    let history = history(&instance, "ann");
    let ann = user("ann");
    let payees = ("payees", &[][..]);
    let many: Vec<_> = (1..KnownValues::MAX).collect();
    add_payees(&history, &ann, "expires: 2h", json!(many)).await;
    add_payees(&history, &ann, "expires: 1h", json!(["brief"])).await;
    assert!(is_known(&history, &ann, payees, json!("brief")).await);

    add_payees(&history, &ann, "expires: 3h", json!(["new"])).await;
    assert!(!is_known(&history, &ann, payees, json!("brief")).await);
    for kept in [json!("new"), json!(1), json!(KnownValues::MAX - 1)] {
        assert!(is_known(&history, &ann, payees, kept).await);
    }
}
