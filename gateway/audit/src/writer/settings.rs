//! The `audit` settings.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditConfig {
    pub stdout: bool,
    pub retention: Option<Duration>,
    pub file_size: usize,
}
