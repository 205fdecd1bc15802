//! Ranking accounts by how full they are.

use std::sync::Arc;
use std::time::Duration;

use mcp_pep_policy::Amount;
use mcp_pep_state::budget::{
    AccountSource, ListedAccount, RankedAccount, RankingProgress, SharedRanking,
};
use mcp_pep_state::store::{NEVER, Store};

use crate::support::{Instance, PAST, put};

const LONG: Duration = Duration::from_secs(60);

struct Source(Arc<Instance>);

impl AccountSource for Source {
    fn store(&self) -> &Store {
        &self.0.store
    }

    fn rank(&self, listed: &ListedAccount, spent: Amount) -> Option<RankedAccount> {
        let user = listed.account.key[0].1.clone();
        Some(RankedAccount::new(listed, spent, Amount(10_000), user))
    }
}

/// Gives each of these users an account that has spent their number, and once spent far more.
async fn open_accounts(instance: &Instance, users: std::ops::Range<usize>) {
    let mut steps = Vec::new();
    for user in users {
        let name = format!(r#"{{"server":"s","budget":"b","key":[["user","{user}"]]}}"#);
        let space = format!("budget:{name}");
        steps.push(put("", NEVER).at("budgets", name));
        steps.push(put(&user.to_string(), NEVER).at(&space, "live"));
        steps.push(put(&(1_000_000 - 2 * user).to_string(), PAST).at(&space, "expired"));
    }
    instance.commit(steps).await.unwrap();
}

#[tokio::test]
async fn a_long_ranking_is_first_partial_and_then_shared() {
    let instance = Arc::new(Instance::start().await);
    let shared = SharedRanking::default();
    let get = async |wait| shared.get(Source(instance.clone()), wait).await.unwrap();
    open_accounts(&instance, 0..10).await;
    assert_eq!(get(LONG).await.count(), 10);
    open_accounts(&instance, 10..3000).await;

    assert_eq!(get(Duration::ZERO).await.progress, RankingProgress::Reading);
    let ranking = get(LONG).await;
    let users = |ending: &str| -> Vec<String> {
        let sorted = ranking.sorted(|user| user.ends_with(ending));
        let listed = sorted
            .iter()
            .take(3)
            .map(|account| account.listed().unwrap());
        listed
            .map(|listed| listed.account.key[0].1.clone())
            .collect()
    };
    assert_eq!(users(""), ["2999", "2998", "2997"]);
    assert_eq!(users("500"), ["2500", "1500", "500"]);

    let again = get(Duration::ZERO).await;
    assert_eq!(
        (again.progress, again.count()),
        (RankingProgress::Complete, 3000)
    );
}
