use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use mcp_pep_server::Running;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// One thread for each CPU that the process may use. With one, there is no work to steal.
pub(crate) fn runtime() -> io::Result<Runtime> {
    match std::thread::available_parallelism().map_or(1, usize::from) {
        1 => Builder::new_current_thread().enable_all().build(),
        _ => Builder::new_multi_thread().enable_all().build(),
    }
}

pub(crate) struct Signals {
    hangup: Signal,
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    /// Call this before starting: a SIGHUP that finds no handler ends the process.
    pub(crate) fn listen() -> io::Result<Self> {
        // With a handler, a write past `ulimit -f` fails like any other, and does not end the process.
        drop(signal(SignalKind::from_raw(
            rustix::process::Signal::XFSZ.as_raw(),
        ))?);
        Ok(Self {
            hangup: signal(SignalKind::hangup())?,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub(crate) async fn serve_until_shutdown(mut self, gateway: Running) {
        let reload_on_hangup = async {
            while self.hangup.recv().await.is_some() {
                gateway.reload().await;
            }
        };
        tokio::select! {
            () = reload_on_hangup => {}
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
        gateway.stop().await;
    }
}

/// The allocator gives memory back to the system only while it is being used, so the memory of a
/// burst would stay for as long as the gateway is quiet afterwards.
async fn return_freed_memory() {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        mimalloc::collect(false);
    }
}

pub(crate) fn run(config: &Path) -> anyhow::Result<ExitCode> {
    let _log = mcp_pep_server::init_serving_log()?;
    let runtime = runtime()?;
    let served = runtime.block_on(async {
        let signals = Signals::listen()?;
        tokio::spawn(return_freed_memory());
        signals
            .serve_until_shutdown(Running::start(config).await?)
            .await;
        Ok(ExitCode::SUCCESS)
    });
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    served
}
