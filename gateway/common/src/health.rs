//! What the gateway knows of a server's health. The proxy finds it out, and the console, the
//! metrics and `mcp-pep status` show it.

use std::time::SystemTime;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerHealth {
    pub reachability: Reachability,
    /// When the server last went up or down.
    pub since: Option<SystemTime>,
    /// How many processes serve callers now. Only a stdio server has this.
    pub processes: Option<usize>,
    /// How many definitions were found to differ from the pins. Only a pinned server has this.
    pub changed_definitions: Option<usize>,
}

/// The result of a server's last health check.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Reachability {
    /// The first check has not ended yet, or checks are turned off.
    #[default]
    Unknown,
    Up,
    /// The cause is for operators, and not for callers. It may quote the server, so escape it.
    Down {
        cause: String,
    },
}

impl Reachability {
    pub fn is_down(&self) -> bool {
        matches!(self, Self::Down { .. })
    }
}
