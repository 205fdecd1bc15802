//! Rate limits' token buckets in Redis, through `rate.lua`.

use std::sync::LazyLock;
use std::time::Duration;

use redis::Script;

use super::Redis;
use crate::error::StoreError;
use crate::store::time::with_timeout;

static RATE_SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("rate.lua")));

/// A token bucket that all replicas share.
pub struct Bucket {
    pub name: String,
    /// The time in which one call is earned back.
    pub interval: Duration,
    pub burst: u32,
    pub group: Option<BucketGroup>,
}

/// The buckets that one caller has used. A new bucket beyond `max_buckets` counts as empty.
pub struct BucketGroup {
    pub name: String,
    pub(crate) max_buckets: usize,
}

impl Redis {
    /// Takes a call from every bucket, or from none if one is empty. In that case it returns the
    /// index of the bucket with the longest wait, and that wait.
    pub async fn take(&self, buckets: &[Bucket]) -> Result<Option<(usize, Duration)>, StoreError> {
        let mut script = RATE_SCRIPT.prepare_invoke();
        for bucket in buckets {
            // The script takes two keys for each bucket, and ignores the second if the size is 0.
            let (group_name, group_size) = match &bucket.group {
                Some(group) => (&group.name, group.max_buckets),
                None => (&bucket.name, 0),
            };
            let interval_micros = bucket.interval.as_secs_f64() * 1e6;
            script.key(self.rate_key(&bucket.name));
            script.key(self.rate_key(group_name));
            script.arg((interval_micros, bucket.burst, group_size));
        }
        // The script numbers the buckets from 1, and returns 0 if none is empty.
        let (empty_bucket, wait_micros): (usize, u64) = with_timeout(self.run(&script)).await?;
        let Some(index) = empty_bucket.checked_sub(1) else {
            return Ok(None);
        };
        Ok(Some((index, Duration::from_micros(wait_micros))))
    }

    fn rate_key(&self, name: &str) -> String {
        format!("{}rate:{name}", self.prefix)
    }
}
