//! What the whole configuration, and not a server's own settings, says of that server's processes.

use std::sync::Arc;

use crate::settings::{ProtectedFiles, ProtectedInodes};

#[derive(Clone, Default)]
pub(crate) struct ProcessBounds {
    pub(crate) files: Arc<ProtectedFiles>,
    pub(crate) inodes: Arc<ProtectedInodes>,
    /// This is `processes.max`, or fewer where open files are short.
    pub(crate) max: usize,
}
