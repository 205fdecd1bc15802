//! One child process: starting it, and sending to it.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use mcp_pep_wire::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::bounds::ProcessBounds;
use super::input::{Input, Responder};
use super::launch::spawn;
use super::multiplexer::{Multiplexer, Registration};
use super::reaper::ProcessGroup;
use super::scope::ProcessScope;
use super::supervisor::Supervisor;
use super::transcript::TranscriptWriter;
use crate::error::ProcessFault;
use crate::settings::{ProtectedInodes, StdioUpstream};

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

    pub(super) fn scope(&self) -> ProcessScope {
        self.multiplexer.scope
    }

    pub(super) fn end_streams(&self) {
        self.multiplexer.end_streams();
    }

    /// Sends a client's message. If it is a request, this returns where its response arrives.
    pub(super) async fn send(
        &self,
        body: &[u8],
        message: &Message<'_>,
        sent: &mut bool,
    ) -> Result<Option<Registration>, ProcessFault> {
        let backlog_permit = self.backlog.clone().acquire_owned().await.ok();
        let (splices, registration) = self.multiplexer.register(message)?;
        self.input
            .send(Input::message(splices.apply(body), backlog_permit))
            .map_err(|_| self.multiplexer.exit_fault())?;
        *sent = true;
        Ok(registration)
    }

    /// Sends a message of the gateway's own, which never waits for the backlog.
    pub(super) fn send_own_message(&self, message: String) {
        self.input
            .send(Input::message(message.into_bytes(), None))
            .ok();
    }
}
