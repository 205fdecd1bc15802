//! Running a child process until it ends, and then stopping it with all its children.

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio_util::sync::CancellationToken;

use super::input::{Input, write_input};
use super::multiplexer::Multiplexer;
use super::output::read_output;
use super::reaper::ProcessGroup;
use super::transcript::TranscriptWriter;

/// How long a process gets to exit after its input closes, and again after SIGTERM.
const GRACE_PERIOD: Duration = Duration::from_secs(1);

const CONFINED_ADVICE: &str = ". It is confined, and cannot create files beside the gateway's own or in a folder above them: give it another `cwd` or `HOME`, or set `confine: false`";

/// A shell or `env` exits with this status when it finds no such program.
const NOT_FOUND_STATUS: i32 = 127;
const NOT_FOUND_ADVICE: &str = ". A program that it needs was not found: `env` may lack `PATH`";

/// The task that owns a child until it has exited.
pub(super) struct Supervisor {
    pub(super) server: String,
    pub(super) child: Child,
    pub(super) group: ProcessGroup,
    pub(super) multiplexer: Arc<Multiplexer>,
    pub(super) stop: CancellationToken,
    pub(super) permit: Option<OwnedSemaphorePermit>,
    pub(super) transcript: Option<TranscriptWriter>,
    pub(super) line_limit: usize,
    pub(super) is_confined: bool,
}

impl Supervisor {
    pub(super) async fn run(
        mut self,
        stdin: ChildStdin,
        stdout: ChildStdout,
        receiver: mpsc::UnboundedReceiver<Input>,
    ) {
        let exit_cause = self.serve(stdin, stdout, receiver).await;
        let was_probed = self.multiplexer.awaits_first_discovery();
        self.multiplexer.close(exit_cause.is_none());
        let status = terminate(self.child, self.group).await;
        drop(self.permit);
        let Some(exit_cause) = exit_cause else { return };
        let code = status.and_then(|status| status.code());
        let status = status.map(|status| status.to_string());
        let server = self.server;
        if was_probed && code != Some(NOT_FOUND_STATUS) {
            tracing::info!(
                server,
                status,
                "a server's process exited before it answered server/discover, as some older servers do"
            );
            return;
        }
        let advice = match code {
            Some(NOT_FOUND_STATUS) => NOT_FOUND_ADVICE,
            _ if self.is_confined => CONFINED_ADVICE,
            _ => "",
        };
        tracing::warn!(
            server,
            status,
            "a server's process ended: {exit_cause}; `stderr: true` shows what it prints{advice}"
        );
    }

    /// Moves messages both ways, and then closes both pipes. Returns why the process ended, unless
    /// the gateway stopped it.
    async fn serve(
        &mut self,
        stdin: ChildStdin,
        stdout: ChildStdout,
        receiver: mpsc::UnboundedReceiver<Input>,
    ) -> Option<&'static str> {
        let reading = read_output(
            &self.server,
            stdout,
            &self.multiplexer,
            self.line_limit,
            self.transcript.as_ref(),
        );
        // After either of these, the process's last lines may still be in the pipe.
        let writing = async {
            write_input(stdin, receiver).await;
            tokio::time::sleep(GRACE_PERIOD).await;
        };
        let exiting = async {
            self.child.wait().await.ok();
            tokio::time::sleep(GRACE_PERIOD).await;
        };
        tokio::select! {
            () = self.stop.cancelled() => None,
            cause = reading => Some(cause),
            () = writing => Some("it stopped reading"),
            () = exiting => Some("it exited"),
        }
    }
}

/// Waits for the child to exit, with SIGTERM and then SIGKILL if need be. Returns its exit status.
async fn terminate(mut child: Child, group: ProcessGroup) -> Option<ExitStatus> {
    for signal in [Signal::TERM, Signal::KILL] {
        if tokio::time::timeout(GRACE_PERIOD, child.wait())
            .await
            .is_ok()
        {
            break;
        }
        group.signal(signal);
    }
    child.wait().await.ok()
}
