//! Running long work on a thread that gives way to calls.

use std::io;

use tokio::sync::oneshot;

/// Runs `work` to its end, even if the future is dropped. Fails if no thread can be started.
pub(crate) async fn run<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (sender, receiver) = oneshot::channel();
    // A thread cannot raise its priority again, so it cannot be one of the runtime's pool.
    let thread = std::thread::Builder::new().name("console-reader".into());
    thread.spawn(move || {
        lower_priority();
        sender.send(work()).ok();
    })?;
    receiver.await.map_err(io::Error::other)
}

/// Gives this thread about a tenth of a busy core's time. Only Linux has a priority for each thread.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    rustix::process::nice(10).ok();
}
