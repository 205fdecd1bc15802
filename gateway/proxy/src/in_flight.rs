//! Calls in flight and their bytes in memory, so that no caller and no hung server can take them all.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use mcp_pep_auth::caller::CallerId;
use parking_lot::Mutex;

use crate::refusal::{Outage, Refusal};
use crate::settings::Limits;

/// A message of up to this size is not counted, so that large ones cannot starve small ones. The
/// limit on calls bounds these.
pub(crate) const MAX_UNCOUNTED_BYTES: usize = 16 << 10;
/// One caller's calls may take up half of the connections, or this many if that is more.
const MIN_CONNECTION_SHARE: usize = 4;
/// Past a limit, at least this many more requests are read, since one may be a cancellation.
const MIN_SLACK: usize = 100;

#[derive(Default)]
pub(crate) struct InFlightLimiter(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    /// Each caller's calls at each endpoint.
    callers: HashMap<(u64, CallerId), Usage>,
    endpoints: HashMap<u64, Usage>,
    /// Each caller's calls that take up a whole connection, at all endpoints together.
    connections: HashMap<CallerId, Usage>,
    bytes: usize,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    calls: usize,
    bytes: usize,
}

/// The calls in flight that a new call counts against, itself included.
struct Counts {
    of_caller: usize,
    of_endpoint: usize,
    connections: usize,
}

/// One call's share of the limits. Dropping it gives the share back.
pub(crate) struct Permit {
    limiter: Arc<InFlightLimiter>,
    endpoint: u64,
    caller: CallerId,
    takes_connection: bool,
    bytes: usize,
    /// The part of `bytes` that stays until the call ends.
    lasting_bytes: usize,
    /// The limit that this call is over, if any. Replies and cancellations still pass, since they
    /// are what frees a permit.
    pub(crate) exceeded_limit: Option<&'static str>,
}

impl InFlightLimiter {
    /// Counts a new call. `takes_connection` is true in HTTP/1, where a call takes up a whole one.
    pub(crate) fn acquire(
        self: &Arc<Self>,
        endpoint: u64,
        caller: CallerId,
        takes_connection: bool,
        limits: &Limits,
    ) -> Result<Permit, Refusal> {
        let mut tables = self.0.lock();
        let counts = Counts {
            of_caller: add_call(&mut tables.callers, (endpoint, caller)),
            of_endpoint: add_call(&mut tables.endpoints, endpoint),
            connections: if takes_connection {
                add_call(&mut tables.connections, caller)
            } else {
                0
            },
        };
        drop(tables);

        let permit = Permit {
            limiter: self.clone(),
            endpoint,
            caller,
            takes_connection,
            bytes: 0,
            lasting_bytes: 0,
            exceeded_limit: counts.exceeded_limit(limits, 0),
        };
        match counts.exceeded_limit(limits, limits.calls_per_caller.max(MIN_SLACK)) {
            Some(limit) => Err(Refusal::too_many_in_flight(limit)),
            None => Ok(permit),
        }
    }
}

impl Counts {
    fn exceeded_limit(&self, limits: &Limits, slack: usize) -> Option<&'static str> {
        let connection_share = (limits.connections / 2).max(MIN_CONNECTION_SHARE);
        if self.of_caller > limits.calls_per_caller.saturating_add(slack) {
            Some("limits.calls_per_caller")
        } else if self.of_endpoint > limits.calls_per_server.saturating_add(slack) {
            Some("limits.calls_per_server")
        } else if self.connections > connection_share + slack.min(connection_share / 4) {
            Some("limits.connections")
        } else {
            None
        }
    }
}

struct AccountedBytes {
    bytes: Bytes,
    _permit: Permit,
}

impl AsRef<[u8]> for AccountedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Permit {
    /// Makes a body keep its call's share of memory until the last byte is written.
    pub(crate) fn held_until_written(self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(AccountedBytes {
            bytes,
            _permit: self,
        })
    }

    /// Counts `bytes` more, from now until the call ends.
    pub(crate) fn account_lasting_memory(
        &mut self,
        bytes: usize,
        limits: &Limits,
    ) -> Result<(), Refusal> {
        let other_bytes = self.bytes.saturating_sub(self.lasting_bytes);
        self.lasting_bytes = self.lasting_bytes.saturating_add(bytes);
        self.account_memory(other_bytes, limits)
    }

    /// Says how many bytes this call now has in memory. One caller gets a quarter of the whole and
    /// one endpoint three quarters, except that a single message of legal size always fits.
    pub(crate) fn account_memory(&mut self, bytes: usize, limits: &Limits) -> Result<(), Refusal> {
        let bytes = bytes.saturating_add(self.lasting_bytes);
        let bytes = if bytes > MAX_UNCOUNTED_BYTES {
            bytes
        } else {
            0
        };
        if bytes == self.bytes {
            return Ok(());
        }
        let tables = &mut *self.limiter.0.lock();
        let caller = tables
            .callers
            .entry((self.endpoint, self.caller))
            .or_default();
        let endpoint = tables.endpoints.entry(self.endpoint).or_default();
        let shares = [
            (&mut caller.bytes, limits.buffered / 4),
            (&mut endpoint.bytes, limits.buffered / 4 * 3),
            (&mut tables.bytes, limits.buffered),
        ];
        for (used, max) in &shares {
            let used_by_others = **used - self.bytes;
            if bytes > self.bytes && used_by_others > 0 && used_by_others + bytes > *max {
                return Err(Refusal::GatewayUnavailable(Outage::Memory));
            }
        }
        for (used, _) in shares {
            *used = *used - self.bytes + bytes;
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let tables = &mut *self.limiter.0.lock();
        tables.bytes -= self.bytes;
        remove_call(
            &mut tables.callers,
            (self.endpoint, self.caller),
            self.bytes,
        );
        remove_call(&mut tables.endpoints, self.endpoint, self.bytes);
        if self.takes_connection {
            remove_call(&mut tables.connections, self.caller, 0);
        }
    }
}

/// Returns how many calls the key has now.
fn add_call<K: Hash + Eq>(table: &mut HashMap<K, Usage>, key: K) -> usize {
    let usage = table.entry(key).or_default();
    usage.calls += 1;
    usage.calls
}

fn remove_call<K: Hash + Eq>(table: &mut HashMap<K, Usage>, key: K, bytes: usize) {
    if let Entry::Occupied(mut entry) = table.entry(key) {
        let usage = entry.get_mut();
        usage.calls -= 1;
        usage.bytes -= bytes;
        if usage.calls == 0 {
            entry.remove();
        }
    }
}
