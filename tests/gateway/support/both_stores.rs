//! Runs one test against SQLite and against Redis.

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

pub(crate) use on_both_stores;
