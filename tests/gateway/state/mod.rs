//! Approvals, budgets, handles and blocks: one suite, run against both stores.
//! Tests that need `redis-server` start their own, and run with `--ignored`.

/// Makes two tests of each function, one for each store.
macro_rules! on_both_stores {
    ($($name:ident),* $(,)?) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $name() {
                super::$name(super::Store::Sqlite).await;
            }
        )*}

        mod redis {$(
            #[tokio::test]
            #[ignore = "needs redis-server"]
            async fn $name() {
                super::$name(super::Store::Redis).await;
            }
        )*}
    };
}

mod accounts;
mod acts;
mod approvals;
mod approvers;
mod blocks;
mod budgets;
mod commands;
mod connecting;
pub mod deployment;
mod findings;
mod format_1;
mod handles;
mod long_lists;
mod loss;
mod outages;
mod privacy;
mod races;
mod redis_server;
mod rounds;
mod shared_rates;
mod sqlite_faults;
mod webhook;
