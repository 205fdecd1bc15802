//! One child process: starting it, sending to it, and stopping it with all its children.

use std::io::ErrorKind;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use mcp_pep_wire::Message;
use rustix::process::Signal;
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::body::StdioBody;
use super::input::{Input, Responder, write_input};
use super::launch::spawn;
use super::multiplexer::Multiplexer;
use super::output::read_output;
use super::pool::ProcessBounds;
use super::reaper::ProcessGroup;
use super::scope::ProcessScope;
use super::transcript::TranscriptWriter;
use crate::error::ProcessFault;
use crate::settings::{ProtectedInodes, StdioUpstream};

/// How long a process gets to exit after its input closes, and again after SIGTERM.
const GRACE_PERIOD: Duration = Duration::from_secs(1);

const CONFINED_ADVICE: &str = ". It is confined, and cannot create files beside the gateway's own or in a folder above them: give it another `cwd` or `HOME`, or set `confine: false`";

/// A shell or `env` exits with this status when it finds no such program.
const NOT_FOUND_STATUS: i32 = 127;
const NOT_FOUND_ADVICE: &str = ". A program that it needs was not found: `env` may lack `PATH`";

/// How many of a client's messages may wait for a process to read them.
const MAX_BACKLOG: usize = 16;

/// A running server. Dropping the last reference stops it.
pub(super) struct Process {
    input: mpsc::UnboundedSender<Input>,
    backlog: Arc<Semaphore>,
    pub(super) multiplexer: Arc<Multiplexer>,
    confinement: Option<Confinement>,
    stop: CancellationToken,
    started: Instant,
}

/// What a process is kept from, and since when.
struct Confinement {
    inodes: Arc<ProtectedInodes>,
    started: SystemTime,
}

/// The task that owns a child until it has exited.
struct Supervisor {
    server: String,
    child: Child,
    group: ProcessGroup,
    multiplexer: Arc<Multiplexer>,
    stop: CancellationToken,
    permit: Option<OwnedSemaphorePermit>,
    transcript: Option<TranscriptWriter>,
    line_limit: usize,
    is_confined: bool,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Process {
    /// `permit` is given back once the process has exited.
    pub(super) fn start(
        server: &str,
        config: &StdioUpstream,
        bounds: &ProcessBounds,
        stateless: bool,
        scope: ProcessScope,
        permit: Option<OwnedSemaphorePermit>,
        transcript: Option<TranscriptWriter>,
    ) -> Result<Arc<Self>, ProcessFault> {
        let spawned = spawn(config, &bounds.files, transcript.is_some());
        let (mut child, first_input) = spawned.inspect_err(|fault| {
            let cwd = config.folder.display();
            tracing::warn!(server, %cwd, "cannot start `{}`: {fault}", config.program);
        })?;
        let confinement = config.is_confined.then(|| Confinement {
            inodes: bounds.inodes.clone(),
            started: SystemTime::now(),
        });
        let group = ProcessGroup::adopt(child.id());
        let no_pipe = ProcessFault::Spawn(ErrorKind::BrokenPipe);
        let stdin = child.stdin.take().ok_or(no_pipe)?;
        let stdout = child.stdout.take().ok_or(no_pipe)?;
        if let (Some(transcript), Some(stderr)) = (&transcript, child.stderr.take()) {
            tokio::spawn(transcript.clone().copy_from(stderr));
        }
        let (input, receiver) = mpsc::unbounded_channel();
        input.send(Input::raw(first_input)).ok();

        let backlog = Arc::new(Semaphore::new(MAX_BACKLOG));
        let responder = Responder::new(&input, backlog.clone());
        let process = Arc::new(Self {
            input,
            backlog,
            multiplexer: Arc::new(Multiplexer::new(stateless, scope, responder)),
            confinement,
            stop: CancellationToken::new(),
            started: Instant::now(),
        });
        let supervisor = Supervisor {
            server: server.to_owned(),
            child,
            group,
            multiplexer: process.multiplexer.clone(),
            stop: process.stop.clone(),
            permit,
            transcript,
            line_limit: config.line_limit,
            is_confined: config.is_confined,
        };
        tokio::spawn(supervisor.run(stdin, stdout, receiver));
        Ok(process)
    }

    /// Whether the process could reach one of these files, because it was named or put in place
    /// after the process started.
    pub(super) fn could_reach(&self, protected: &ProtectedInodes) -> bool {
        let Some(confinement) = &self.confinement else {
            return false;
        };
        !protected.are_covered_by(&confinement.inodes, confinement.started)
    }

    /// Stops the process now, whatever calls and streams it has.
    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    /// Returns another reference to the process, and restarts its idle time.
    pub(super) fn checkout(self: &Arc<Self>) -> Arc<Self> {
        self.multiplexer.mark_used();
        self.clone()
    }

    pub(super) fn ended_at(&self) -> Option<Instant> {
        self.multiplexer.closed_at()
    }

    pub(super) fn age(&self) -> Duration {
        self.started.elapsed()
    }

    /// Whether the process has yet to send its first message.
    pub(super) fn is_starting(&self) -> bool {
        !self.multiplexer.has_sent_message()
    }

    /// Returns `None` while a call or a stream refers to the process, and not only the pool.
    pub(super) fn idle_since(self: &Arc<Self>) -> Option<Instant> {
        (Arc::strong_count(self) == 1).then(|| self.multiplexer.last_used())
    }

    /// Opens the session's GET stream.
    pub(super) fn listen(self: &Arc<Self>) -> StdioBody {
        let body = StdioBody::streaming(self.clone(), None, self.multiplexer.listen());
        match self.scope() {
            ProcessScope::Session => body,
            // An endpoint's clients keep their streams open all day, whichever members they use.
            ProcessScope::Caller | ProcessScope::Shared => body.without_process(),
        }
    }

    pub(super) fn scope(&self) -> ProcessScope {
        self.multiplexer.scope
    }

    pub(super) fn end_streams(&self) {
        self.multiplexer.end_streams();
    }

    /// Sends a client's message. If it is a request, this returns the body of its response.
    pub(super) async fn send(
        self: &Arc<Self>,
        body: &[u8],
        message: &Message<'_>,
        sent: &mut bool,
    ) -> Result<Option<StdioBody>, ProcessFault> {
        let backlog_permit = self.backlog.clone().acquire_owned().await.ok();
        let (splices, registration) = self.multiplexer.register(message)?;
        let response_body = registration
            .map(|call| StdioBody::streaming(self.clone(), Some(call.upstream_id), call.receiver));
        self.input
            .send(Input::message(splices.apply(body), backlog_permit))
            .map_err(|_| self.multiplexer.exit_fault())?;
        *sent = true;
        Ok(response_body)
    }

    /// Sends a message of the gateway's own, which never waits for the backlog.
    pub(super) fn send_own_message(&self, message: String) {
        self.input
            .send(Input::message(message.into_bytes(), None))
            .ok();
    }
}

impl Supervisor {
    async fn run(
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
