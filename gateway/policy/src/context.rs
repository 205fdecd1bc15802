//! Who makes a call, and when.

use jiff::Timestamp;

use crate::{Caller, History};

/// All that a decision depends on besides the call itself.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    pub caller: &'a Caller,
    /// The name in the connection's client certificate.
    pub workload: Option<&'a str>,
    pub now: Timestamp,
    pub history: &'a History,
}
