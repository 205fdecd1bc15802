//! Requests for approval: their life in the store, and whose votes count.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use mcp_pep_auth::caller::Owner;
use mcp_pep_policy::Approval;
use mcp_pep_state::approval::{
    Approver, CallerArchive, ClientModes, Listing, Request, SharedClaims, State, StoredRequest,
    Vote, Voters,
};
use mcp_pep_state::blocks::Blocks;
use mcp_pep_state::store::{Applied, NEVER};

use crate::support::{ISSUER, Instance, SERVER, other_keys};

const ARGUMENTS: &str = r#"{"iban":"secret"}"#;
const MAX_PENDING: usize = 2;

fn pending(id: &str) -> Request {
    Request {
        id: id.to_owned(),
        state: State::Pending,
        server: SERVER.to_owned(),
        method: "tools/call".to_owned(),
        target: "pay".to_owned(),
        issuer: ISSUER.to_owned(),
        user: "ann".to_owned(),
        user_name: None,
        client: None,
        agent: None,
        claims: SharedClaims::default(),
        rules: vec!["large".to_owned()],
        reasons: Vec::new(),
        votes: Vec::new(),
        withdrawals: Vec::new(),
        elicitation: None,
        call_id: "call".to_owned(),
        created: "2026-07-03T23:30:59Z".to_owned(),
        expires: NEVER,
        is_repeat: false,
        repeats: None,
        arguments_size: Some(ARGUMENTS.len()),
        labels: Vec::new(),
        queue: "pending:ann".to_owned(),
    }
}

async fn create(instance: &Instance, request: &Request) -> Applied {
    let opening = request.creation_steps(ARGUMENTS, &instance.keys, MAX_PENDING);
    let mut steps = request.replace_steps(None);
    steps.extend(opening.unwrap());
    instance.commit(steps).await
}

async fn change_state(instance: &Instance, stored: &StoredRequest, state: State) -> Applied {
    let changed = Request {
        state,
        ..stored.request.clone()
    };
    instance.commit(changed.replace_steps(Some(stored))).await
}

fn two_managers() -> Approval {
    Approval {
        rule: "large".to_owned(),
        roles: vec!["manager".to_owned()],
        count: 2,
        expires: Duration::from_secs(60),
        ..Approval::default()
    }
}

fn vote(user: &str, role: &str) -> Vote {
    Vote {
        approves: true,
        by: Approver {
            issuer: ISSUER.to_owned(),
            user: user.to_owned(),
            roles: vec![role.to_owned()],
            ..Approver::default()
        },
        time: "2026-07-03T23:31:00Z".to_owned(),
        reason: String::new(),
    }
}

fn voters_of(issuer: &str) -> Voters<'_> {
    static NO_BLOCKS: LazyLock<Blocks> = LazyLock::new(Blocks::default);
    Voters {
        issuer,
        blocks: &NO_BLOCKS,
    }
}

fn at_other_issuer(mut vote: Vote) -> Vote {
    vote.by.issuer = "https://other.test".to_owned();
    vote
}

#[tokio::test]
async fn a_call_has_one_request_which_only_its_whole_id_finds() {
    let instance = Instance::start().await;
    let store = &instance.store;
    assert_eq!(create(&instance, &pending("abc-1")).await, Ok(()));
    assert_eq!(create(&instance, &pending("abc-2")).await, Err(0));

    let found = StoredRequest::for_call(store, "abc")
        .await
        .unwrap()
        .unwrap();
    assert_eq!(found.request.id, "abc-1");
    assert!(
        StoredRequest::with_id(store, "abc-1")
            .await
            .unwrap()
            .is_some()
    );
    assert!(
        StoredRequest::with_id(store, "abc-2")
            .await
            .unwrap()
            .is_none()
    );
    assert_eq!(Listing::read(store).await.unwrap().parse().len(), 1);
}

#[tokio::test]
async fn of_two_changes_to_one_version_only_the_first_happens() {
    let instance = Instance::start().await;
    let request = pending("abc-1");
    create(&instance, &request).await.unwrap();

    let stored = request.stored();
    let rejection = change_state(&instance, &stored, State::Rejected).await;
    let approval = change_state(&instance, &stored, State::Approved).await;
    assert_eq!((rejection, approval), (Ok(()), Err(0)));
    let requests = Listing::read(&instance.store).await.unwrap().parse();
    assert_eq!(requests[0].request.state, State::Rejected);
}

#[tokio::test]
async fn arguments_are_encrypted_and_a_decision_erases_them() {
    let instance = Instance::start().await;
    let store = &instance.store;
    let request = pending("abc-1");
    create(&instance, &request).await.unwrap();

    let arguments = request.arguments(store, &instance.keys).await.unwrap();
    assert_eq!(arguments.as_deref(), Some(ARGUMENTS));
    assert_eq!(request.arguments(store, &other_keys()).await, Ok(None));
    let ciphertext = instance.get("arguments:abc", "abc").await.unwrap();
    assert!(!ciphertext.contains("secret"));

    let decided = change_state(&instance, &request.stored(), State::Approved).await;
    assert_eq!(decided, Ok(()));
    assert_eq!(instance.get("arguments:abc", "abc").await, None);
}

#[tokio::test]
async fn a_full_queue_has_room_again_after_a_decision() {
    let instance = Instance::start().await;
    let first = pending("a-1");
    create(&instance, &first).await.unwrap();
    create(&instance, &pending("b-1")).await.unwrap();
    assert_eq!(create(&instance, &pending("c-1")).await, Err(2));

    let decided = change_state(&instance, &first.stored(), State::Rejected).await;
    assert_eq!(decided, Ok(()));
    assert_eq!(create(&instance, &pending("c-1")).await, Ok(()));
}

#[test]
fn only_approvals_by_other_approvers_of_the_current_issuer_count() {
    let mut request = pending("abc-1");
    request.votes = vec![
        vote("bob", "manager"),
        vote("ann", "manager"),
        vote("cat", "clerk"),
        Vote {
            approves: false,
            ..vote("dan", "manager")
        },
        at_other_issuer(vote("eve", "manager")),
    ];
    assert_eq!(
        request.missing_approvals(&two_managers(), voters_of(ISSUER)),
        1
    );

    let self_allowed = Approval {
        allow_self: true,
        ..two_managers()
    };
    assert_eq!(
        request.missing_approvals(&self_allowed, voters_of(ISSUER)),
        0
    );
}

#[test]
fn votes_do_not_satisfy_a_rule_that_the_request_did_not_name() {
    let mut request = pending("abc-1");
    request.votes = vec![vote("bob", "manager"), vote("cat", "manager")];
    let named = Arc::new(two_managers());
    let added = Arc::new(Approval {
        rule: "added".to_owned(),
        ..two_managers()
    });
    assert!(request.satisfies(std::slice::from_ref(&named), voters_of(ISSUER)));
    assert!(!request.satisfies(&[named, added], voters_of(ISSUER)));
}

#[test]
fn only_the_user_at_the_same_issuer_counts_under_self() {
    let only_self = Approval {
        count: 1,
        only_self: true,
        ..Approval::default()
    };
    let mut through_the_agents_client = vote("ann", "manager");
    through_the_agents_client.by.has_callers_client = true;
    let mut request = pending("abc-1");
    request.votes = vec![
        vote("bob", "manager"),
        at_other_issuer(vote("ann", "manager")),
        through_the_agents_client,
    ];
    assert_eq!(request.missing_approvals(&only_self, voters_of(ISSUER)), 1);
    assert_eq!(
        request.missing_approvals(&only_self, voters_of("https://other.test")),
        1
    );
    request.votes.push(vote("ann", "clerk"));
    assert_eq!(request.missing_approvals(&only_self, voters_of(ISSUER)), 0);
}

#[test]
fn a_vote_of_the_first_release_reads_and_is_written_alike() {
    let stored =
        r#"{"approves":true,"issuer":"i","user":"u","roles":["r"],"time":"t","reason":""}"#;
    let vote: Vote = serde_json::from_str(stored).unwrap();
    assert_eq!(serde_json::to_string(&vote).unwrap(), stored);
}

#[tokio::test]
async fn the_modes_of_only_so_many_sessions_are_kept_for_each_caller() {
    let instance = Instance::start().await;
    let store = &instance.store;
    let keys = &instance.keys;
    let modes = ClientModes {
        form: true,
        url: false,
    };
    let busy = Owner([1; 32]);
    let quiet = Owner([2; 32]);
    modes.remember(store, keys, &quiet, "0").await.unwrap();
    let sessions: Vec<_> = (0..260).map(|number| number.to_string()).collect();
    for session in &sessions {
        modes.remember(store, keys, &busy, session).await.unwrap();
    }

    let mut kept = 0;
    for session in &sessions {
        let recalled = ClientModes::recall(store, keys, &busy, session).await;
        kept += usize::from(recalled == Ok(modes));
    }
    assert_eq!(kept, 256);
    assert_eq!(
        ClientModes::recall(store, keys, &quiet, "0").await,
        Ok(modes)
    );
}

#[tokio::test]
async fn a_caller_pushes_only_its_own_requests_out_of_the_archive() {
    let instance = Instance::start().await;
    let store = &instance.store;
    let settle = async |id: &str, queue: &str| {
        let request = Request {
            state: State::Used,
            queue: queue.to_owned(),
            ..pending(id)
        };
        let mut steps = CallerArchive::read(store, queue)
            .await
            .unwrap()
            .eviction_steps();
        steps.extend(request.replace_steps(None));
        instance.commit(steps).await.unwrap();
    };
    settle("quiet-1", "pending:bob").await;
    for number in 0..230 {
        settle(&format!("busy{number}-1"), "pending:ann").await;
    }

    assert_eq!(store.list("settled-1").await.unwrap().len(), 201);
    assert!(Request::archived(store, "quiet-1").await.unwrap().is_some());
    let archive = CallerArchive::read(store, "pending:ann").await.unwrap();
    assert_eq!(archive.last_sent("busy229"), Some("busy229-1"));
    assert_eq!(archive.last_sent("quiet"), None);
}
