//! `mcp-pep run`: serves until it is told to stop.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use mcp_pep_server::Running;

use crate::runtime::runtime;
use crate::signals::Signals;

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
