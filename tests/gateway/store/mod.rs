//! The SQLite and Redis stores, and the blocks and handles that they keep.
//! Tests that need `redis-server` start their own, and run with `--ignored`.

mod blocks;
mod commands;
mod damaged_entries;
mod data_loss;
mod failover;
mod format_1;
mod handles;
mod managed_redis;
mod operator_actions;
mod outages;
mod pagination;
mod pin_findings;
mod privacy;
mod races;
mod redis_cluster;
mod redis_endpoint;
mod redis_setups;
mod shared_rate_limits;
mod sqlite_faults;
