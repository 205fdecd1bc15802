//! The `audit` settings.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditConfig {
    /// If this is true, each line is also printed on standard output.
    pub stdout: bool,
    /// A closed file is removed this long after it was last modified.
    pub retention: Option<Duration>,
    /// A new file begins once the open one has this many bytes.
    pub file_size: usize,
}
