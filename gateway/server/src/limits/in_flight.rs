//! Calls in flight and bytes held, so that no caller and no hung server can take them all.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::config::Limits;
use crate::keys::Owner;
use crate::refusal::{Outage, Refusal};

/// Up to this size a message is not counted, so that large ones cannot starve small ones. The limit
/// on calls bounds these.
const SMALL: usize = 16 << 10;
/// One caller's calls may take up half of the connections, or this many if that is more.
const MIN_CONNECTION_SHARE: usize = 4;

#[derive(Clone, Copy, Default)]
struct Use {
    calls: usize,
    bytes: usize,
}

#[derive(Default)]
struct Tables {
    callers: HashMap<Owner, Use>,
    servers: HashMap<u64, Use>,
    /// Each caller's calls that take up a whole connection, at all servers together.
    connections: HashMap<u64, Use>,
    bytes: usize,
}

#[derive(Default)]
pub(crate) struct InFlightLimiter(Mutex<Tables>);

/// One call's share. Dropping it gives the share back.
pub(crate) struct Permit {
    in_flight: Arc<InFlightLimiter>,
    owner: Owner,
    server: u64,
    connection_holder: Option<u64>,
    bytes: usize,
    /// The part of `bytes` that stays until the call ends.
    kept: usize,
    /// The limit that this call is over, if any. Replies and cancellations still pass, since they
    /// are what frees a seat.
    pub(crate) over: Option<&'static str>,
}

impl InFlightLimiter {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().servers.is_empty()
    }

    /// `connection_holder` is the caller's tag, for a call in HTTP/1.
    pub(crate) fn enter(
        self: &Arc<Self>,
        server: u64,
        owner: Owner,
        connection_holder: Option<u64>,
        limits: &Limits,
    ) -> Result<Permit, Refusal> {
        let (of_caller, of_server, connections) = {
            let mut tables = self.0.lock();
            let join = |used: &mut Use| {
                used.calls += 1;
                used.calls
            };
            (
                join(tables.callers.entry(owner).or_default()),
                join(tables.servers.entry(server).or_default()),
                connection_holder.map_or(0, |tag| join(tables.connections.entry(tag).or_default())),
            )
        };
        let share = (limits.connections / 2).max(MIN_CONNECTION_SHARE);
        let over = |slack: usize| match () {
            () if of_caller > limits.calls_per_caller.saturating_add(slack) => {
                Some("limits.calls_per_caller")
            }
            () if of_server > limits.calls_per_server.saturating_add(slack) => {
                Some("limits.calls_per_server")
            }
            () if connections > share + slack.min(share / 4) => Some("limits.connections"),
            () => None,
        };
        let permit = Permit {
            in_flight: self.clone(),
            owner,
            server,
            connection_holder,
            bytes: 0,
            kept: 0,
            over: over(0),
        };
        over(limits.calls_per_caller.max(100))
            .map_or(Ok(permit), |limit| Err(Refusal::too_many_in_flight(limit)))
    }
}

impl Permit {
    /// Counts `bytes` more, from now until the call ends.
    pub(crate) fn keep(&mut self, bytes: usize, limits: &Limits) -> Result<(), Refusal> {
        let others = self.bytes.saturating_sub(self.kept);
        self.kept = self.kept.saturating_add(bytes);
        self.account_memory(others, limits)
    }

    /// Says how many bytes this call now holds. One caller gets a quarter of the whole and one
    /// server three quarters, except that a single message of legal size always fits.
    pub(crate) fn account_memory(&mut self, bytes: usize, limits: &Limits) -> Result<(), Refusal> {
        let bytes = bytes.saturating_add(self.kept);
        let bytes = if bytes > SMALL { bytes } else { 0 };
        if bytes == self.bytes {
            return Ok(());
        }
        let tables = &mut *self.in_flight.0.lock();
        let (caller, server) = (
            tables.callers.entry(self.owner).or_default(),
            tables.servers.entry(self.server).or_default(),
        );
        let shares = [
            (&mut caller.bytes, limits.buffered / 4),
            (&mut server.bytes, limits.buffered / 4 * 3),
            (&mut tables.bytes, limits.buffered),
        ];
        if bytes > self.bytes
            && shares.iter().any(|(buffered, most)| {
                **buffered > self.bytes && **buffered - self.bytes + bytes > *most
            })
        {
            return Err(Refusal::GatewayUnavailable(Outage::Memory));
        }
        for (buffered, _) in shares {
            *buffered = *buffered - self.bytes + bytes;
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        fn leave<K: Hash + Eq>(table: &mut HashMap<K, Use>, key: K, bytes: usize) {
            if let Entry::Occupied(mut used) = table.entry(key) {
                *used.get_mut() = Use {
                    calls: used.get().calls - 1,
                    bytes: used.get().bytes - bytes,
                };
                if used.get().calls == 0 {
                    used.remove();
                }
            }
        }
        let tables = &mut *self.in_flight.0.lock();
        tables.bytes -= self.bytes;
        leave(&mut tables.callers, self.owner, self.bytes);
        leave(&mut tables.servers, self.server, self.bytes);
        if let Some(tag) = self.connection_holder {
            leave(&mut tables.connections, tag, 0);
        }
    }
}
