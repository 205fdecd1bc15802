//! The async runtime of the commands that need one.

use std::io;

use tokio::runtime::{Builder, Runtime};

/// Builds a runtime with one thread for each CPU that the process may use. A single CPU gets the
/// simpler scheduler, since there is no work to steal.
pub(crate) fn runtime() -> io::Result<Runtime> {
    match std::thread::available_parallelism().map_or(1, usize::from) {
        1 => Builder::new_current_thread().enable_all().build(),
        _ => Builder::new_multi_thread().enable_all().build(),
    }
}
