//! Charges, refunds and accounts.

use std::sync::Arc;

use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::Keys;
use mcp_pep_policy::{Amount, Caller, Policy};
use mcp_pep_state::budget::{Account, ListedAccount, Reservation, migrate_old_accounts};
use mcp_pep_state::error::{LimitError, StoreError};
use mcp_pep_state::store::{NEVER, Step};
use serde_json::json;

use crate::support::{Instance, SERVER, caller, obligations, other_keys, policy, put, user};

const PER_USER: &str =
    "{ name: spend, tools: pay, sum: args.n, max: 100, window: 1d, per: [user] }";
const PER_TENANT: &str =
    "{ name: spend, tools: pay, sum: args.n, max: 100, window: 1d, per: [claims.tenant] }";

struct Fixture {
    instance: Instance,
    policy: Policy,
    keys: Arc<Keys>,
}

impl Fixture {
    async fn new(budgets: &str) -> Self {
        let instance = Instance::start().await;
        let rules = "rules: [{ name: all, effect: allow, tools: '*' }]";
        Self {
            policy: policy(&format!("{rules}\nbudgets: [{budgets}]")),
            keys: instance.keys.clone(),
            instance,
        }
    }

    /// Charges a call, and returns the steps that refund it.
    async fn call(&self, caller: &Caller, tool: &str, n: u32) -> Result<Vec<Step>, LimitError> {
        let charges = obligations(&self.policy, caller, tool, &json!({ "n": n })).charges;
        let owner = Owner::of(SERVER, caller);
        let reservation = Reservation::new(SERVER, &self.policy, &self.keys, &owner, &charges);
        match self.instance.commit(reservation.steps()).await {
            Ok(()) => Ok(reservation.refund_steps()),
            Err(index) => Err(reservation.error(&self.instance.store, index).await),
        }
    }

    async fn pay(&self, caller: &Caller, n: u32) -> Result<Vec<Step>, LimitError> {
        self.call(caller, "pay", n).await
    }

    async fn accounts(&self) -> Vec<ListedAccount> {
        Account::page(&self.instance.store, None).await.unwrap().0
    }

    /// What each account has spent, in the order of the accounts' names.
    async fn spent(&self) -> Vec<String> {
        let mut amounts = Vec::new();
        for listed in self.accounts().await {
            let ledger = listed.account.ledger(&self.instance.store).await.unwrap();
            amounts.push(ledger.spent().to_string());
        }
        amounts
    }
}

/// The exhausted budget's name, what is left of it, and whether the call could fit later.
fn exhausted(error: &LimitError) -> (&str, &str, bool) {
    let LimitError::BudgetExhausted {
        budget,
        remaining,
        retry_after,
    } = error
    else {
        panic!("{error:?}");
    };
    (budget, remaining, retry_after.is_some())
}

fn acme_user() -> Caller {
    caller(&json!({ "sub": "ann", "tenant": "acme" }))
}

#[tokio::test]
async fn each_key_may_spend_exactly_the_maximum() {
    let fixture = Fixture::new(PER_USER).await;
    let ann = user("ann");
    fixture.pay(&ann, 60).await.unwrap();

    let error = fixture.pay(&ann, 41).await.unwrap_err();
    assert_eq!(exhausted(&error), ("spend", "40", true));
    let error = fixture.pay(&ann, 101).await.unwrap_err();
    assert_eq!(exhausted(&error), ("spend", "40", false));

    fixture.pay(&ann, 40).await.unwrap();
    fixture.pay(&user("bob"), 7).await.unwrap();
    assert_eq!(fixture.spent().await, ["100", "7"]);
}

#[tokio::test]
async fn a_call_is_charged_to_all_of_its_budgets_or_to_none() {
    let calls = "{ name: total-calls, max: 1, window: 1d }";
    let fixture = Fixture::new(&format!("{PER_USER}, {calls}")).await;
    fixture.pay(&user("ann"), 10).await.unwrap();

    let error = fixture.pay(&user("ann"), 10).await.unwrap_err();
    assert_eq!(exhausted(&error), ("total-calls", "0", true));
    assert_eq!(fixture.spent().await, ["10", "1"]);
}

#[tokio::test]
async fn a_refund_returns_only_its_own_charge() {
    let fixture = Fixture::new(PER_USER).await;
    fixture.pay(&user("ann"), 30).await.unwrap();
    let refunds = fixture.pay(&user("ann"), 70).await.unwrap();

    fixture.instance.commit(refunds).await.unwrap();
    assert_eq!(fixture.spent().await, ["30"]);
}

#[tokio::test]
async fn a_reset_clears_the_account_and_a_late_refund_gives_no_credit() {
    let fixture = Fixture::new(PER_USER).await;
    let refunds = fixture.pay(&user("ann"), 70).await.unwrap();
    let reset = fixture.accounts().await[0].account.reset_steps();

    fixture.instance.commit(reset).await.unwrap();
    fixture.instance.commit(refunds).await.unwrap();
    assert!(fixture.accounts().await.is_empty());
    let error = fixture.pay(&user("ann"), 101).await.unwrap_err();
    assert_eq!(exhausted(&error), ("spend", "100", false));
}

#[tokio::test]
async fn a_claim_is_stored_as_a_pseudonym_and_other_keys_cannot_charge_it() {
    let mut fixture = Fixture::new(PER_TENANT).await;
    fixture.pay(&acme_user(), 1).await.unwrap();
    let listed = fixture.accounts().await.remove(0);
    assert!(Account::is_pseudonym(&listed.account.key[0].1));
    assert!(listed.revealed.is_empty());

    fixture.keys = Arc::new(other_keys());
    let error = fixture.pay(&acme_user(), 1).await.unwrap_err();
    assert!(matches!(error, LimitError::Store(StoreError::KeysMismatch)));
}

#[tokio::test]
async fn an_account_with_a_claim_in_clear_is_migrated_with_its_amount() {
    let fixture = Fixture::new(PER_TENANT).await;
    let instance = &fixture.instance;
    let name = r#"{"server":"finance","budget":"spend","key":[["claims.tenant","acme"],["issuer","https://issuer.test"]]}"#;
    let space = format!("budget:{name}");
    let spent = format!("{:039}", 60 * Amount::ONE.0);
    let old_account = [
        put("", NEVER).at("budgets", name),
        put(&spent, NEVER).at(&space, format!("{NEVER:015}")),
    ];
    instance.commit(old_account).await.unwrap();

    let migration = migrate_old_accounts(&instance.store, &instance.keys);
    migration.await.unwrap();
    assert!(instance.store.list(&space).await.unwrap().is_empty());
    assert_eq!(fixture.spent().await, ["60"]);
    let error = fixture.pay(&acme_user(), 41).await.unwrap_err();
    assert_eq!(exhausted(&error), ("spend", "40", true));
}

#[tokio::test]
async fn a_caller_has_at_most_a_thousand_tool_accounts() {
    let fixture = Fixture::new("{ name: calls, max: 5, window: 1d, per: [tool] }").await;
    let ann = user("ann");
    for index in 0..1000 {
        fixture.call(&ann, &format!("t{index}"), 0).await.unwrap();
    }

    let error = fixture.call(&ann, "new", 0).await.unwrap_err();
    assert!(matches!(error, LimitError::RateLimited { limit, .. } if limit == "calls"));
    fixture.call(&ann, "t0", 0).await.unwrap();
    fixture.call(&user("bob"), "new", 0).await.unwrap();
}
