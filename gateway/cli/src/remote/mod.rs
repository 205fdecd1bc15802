//! Commands that act on a running gateway, through its console's API.

pub(crate) mod approvals;
pub(crate) mod blocks;
pub(crate) mod budgets;
mod client;
pub(crate) mod labels;
mod members;
mod printing;
pub(crate) mod store;

use client::Remote;
use members::text;
