//! One child process: starting it, writing to it, reading it, and stopping it with all its children.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use mcp_pep_wire::Message;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::ProcessBounds;
use super::confine::confined_command;
use super::multiplexer::{Multiplexer, StdioBody};
use super::reaper::ProcessGroup;
use crate::settings::{ProtectedInodes, StdioUpstream};

/// How long a process gets to exit after its input closes, and again after SIGTERM.
const GRACE_PERIOD: Duration = Duration::from_secs(1);

const CONFINED_ADVICE: &str = ". It is confined, and cannot create files beside the gateway's own or in a folder above them: give it another `cwd` or `HOME`, or set `confine: false`";

/// How many of a client's messages may wait for a process to read them.
const MAX_BACKLOG: usize = 16;

/// A line to write, and its place in the backlog if a client sent it.
type Input = (Vec<u8>, Option<OwnedSemaphorePermit>);

/// Dropping the last reference stops it.
pub(super) struct Process {
    input: mpsc::UnboundedSender<Input>,
    backlog: Arc<Semaphore>,
    pub(super) multiplexer: Arc<Multiplexer>,
    /// What it is kept from, and since when.
    confinement: Option<(Arc<ProtectedInodes>, SystemTime)>,
    stop: CancellationToken,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Process {
    /// `permit` is given back once the process is gone.
    pub(super) fn start(
        server: &str,
        config: &StdioUpstream,
        bounds: &ProcessBounds,
        stateless: bool,
        permit: Option<OwnedSemaphorePermit>,
    ) -> Result<Arc<Self>, String> {
        let start_error =
            |cause: &dyn std::fmt::Display| format!("cannot start `{}`: {cause}", config.program);
        let program = find_program(config).map_err(|error| start_error(&error))?;
        let (mut command, first_input) = if config.is_confined {
            let (command, plan) = confined_command(program, config, &bounds.files)
                .map_err(|cause| start_error(&cause))?;
            (Command::from(command), plan)
        } else {
            let mut command = Command::new(program);
            command
                .args(&config.arguments)
                .env_clear()
                .envs(config.environment.iter().cloned());
            (command, Vec::new())
        };
        command.current_dir(&config.folder);
        let stderr = if config.shows_stderr {
            Stdio::inherit()
        } else {
            Stdio::null()
        };
        ProcessGroup::prepare();
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr)
            .process_group(0)
            .spawn()
            .map_err(|error| start_error(&error))?;
        let confinement = config
            .is_confined
            .then(|| (bounds.inodes.clone(), SystemTime::now()));
        let group = ProcessGroup::adopt(child.id());
        let (stdin, stdout) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .ok_or("the process has no pipes")?;
        let ((input, receiver), stop) = (mpsc::unbounded_channel(), CancellationToken::new());
        let (multiplexer, server, limit) = (
            Arc::new(Multiplexer::new(stateless)),
            server.to_owned(),
            config.line_limit,
        );
        input.send((first_input, None)).ok();
        let advice = if config.is_confined {
            CONFINED_ADVICE
        } else {
            ""
        };
        let backlog = Arc::new(Semaphore::new(MAX_BACKLOG));
        let process = Arc::new(Self {
            input,
            backlog,
            multiplexer: multiplexer.clone(),
            confinement,
            stop: stop.clone(),
        });
        tokio::spawn(async move {
            let exit_cause = tokio::select! {
                () = stop.cancelled() => None,
                exit_cause = read_output(&server, stdout, &multiplexer, limit) => Some(exit_cause),
                () = async { write_input(stdin, receiver).await; tokio::time::sleep(GRACE_PERIOD).await } => Some("it stopped reading"),
                // Its last lines may still be in the pipe.
                () = async { child.wait().await.ok(); tokio::time::sleep(GRACE_PERIOD).await } => Some("it exited"),
            };
            multiplexer.close();
            let status = terminate(child, group).await;
            drop(permit);
            if let Some(exit_cause) = exit_cause {
                tracing::warn!(
                    server,
                    status,
                    "a server's process ended: {exit_cause}; `stderr: true` shows what it prints{advice}"
                );
            }
        });
        Ok(process)
    }

    /// Whether it could reach one of these files, which were named or put in place after it started.
    pub(super) fn could_reach(&self, protected: &ProtectedInodes) -> bool {
        self.confinement
            .as_ref()
            .is_some_and(|(earlier, started)| !protected.are_covered_by(earlier, *started))
    }

    /// Stops it now, whatever calls and streams it has.
    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    /// A message of the gateway's own, which never has to wait.
    pub(super) fn send_own_message(&self, message: String) {
        self.input.send((one_line(message.into_bytes()), None)).ok();
    }

    pub(super) fn checkout(this: &Arc<Self>) -> Arc<Self> {
        this.multiplexer.mark_used();
        this.clone()
    }

    pub(super) fn ended_at(&self) -> Option<Instant> {
        self.multiplexer.closed_at()
    }

    /// Whether it has said nothing yet.
    pub(super) fn is_starting(&self) -> bool {
        !self.multiplexer.has_sent_message()
    }

    /// `None` while any call or stream holds it, besides the table.
    pub(super) fn idle_since(self: &Arc<Self>) -> Option<Instant> {
        (Arc::strong_count(self) == 1).then(|| self.multiplexer.last_used())
    }

    pub(super) fn listen(self: &Arc<Self>) -> StdioBody {
        Multiplexer::listen(self)
    }

    pub(super) fn end_streams(&self) {
        self.multiplexer.end_streams();
    }

    /// Returns where the answer will come, if the message is a request.
    pub(super) async fn send(
        self: &Arc<Self>,
        body: &[u8],
        message: &Message<'_>,
        sent: &mut bool,
    ) -> Result<Option<StdioBody>, String> {
        let backlog_permit = self.backlog.clone().acquire_owned().await.ok();
        let (splices, response_body) = Multiplexer::register(self, message)?;
        self.input
            .send((one_line(splices.apply(body)), backlog_permit))
            .map_err(|_| "its process has exited")?;
        *sent = true;
        Ok(response_body)
    }
}

/// The child gets no PATH unless it is given one, but its program is looked for in the gateway's too.
fn find_program(config: &StdioUpstream) -> std::io::Result<PathBuf> {
    if config.program.contains('/') {
        let program = std::path::absolute(config.folder.join(&config.program))?;
        rustix::fs::access(&program, rustix::fs::Access::EXEC_OK)?;
        return Ok(program);
    }
    let given = config
        .environment
        .iter()
        .find(|(name, _)| name == "PATH")
        .map(|(_, path)| path.into());
    let path = given
        .or_else(|| std::env::var_os("PATH"))
        .unwrap_or_default();
    let found = std::env::split_paths(&path)
        .map(|folder| folder.join(&config.program))
        .find(|file| file.is_file());
    std::path::absolute(found.ok_or_else(|| std::io::Error::other("it is not on the PATH"))?)
}

/// Removes whatever any line reader takes for a line's end, so that one message cannot become two.
/// In JSON, CR and LF stand only between tokens, and the others only inside strings.
fn one_line(mut json: Vec<u8>) -> Vec<u8> {
    json.iter_mut()
        .filter(|byte| matches!(byte, b'\r' | b'\n'))
        .for_each(|byte| *byte = b' ');
    if !json.is_ascii() {
        let text = String::from_utf8_lossy(&json);
        json = text
            .replace('\u{2028}', r"\u2028")
            .replace('\u{2029}', r"\u2029")
            .replace('\u{85}', r"\u0085")
            .into_bytes();
    }
    json.push(b'\n');
    json
}

async fn write_input(mut stdin: ChildStdin, mut receiver: mpsc::UnboundedReceiver<Input>) {
    while let Some((line, _backlog_permit)) = receiver.recv().await
        && stdin.write_all(&line).await.is_ok()
    {}
}

async fn read_output(
    server: &str,
    stdout: ChildStdout,
    multiplexer: &Multiplexer,
    limit: usize,
) -> &'static str {
    let (mut stdout, mut has_warned) = (BufReader::with_capacity(1 << 16, stdout), false);
    loop {
        let mut line = Vec::new();
        match (&mut stdout)
            .take(limit as u64 + 1)
            .read_until(b'\n', &mut line)
            .await
        {
            Ok(0) | Err(_) => return "it closed its output",
            Ok(length) if length > limit => return "it wrote a message over limits.answer_size",
            Ok(_) => line.truncate(line.trim_ascii_end().len()),
        }
        // Servers print banners there by mistake, and those do no harm.
        let is_meant_as_message = line.starts_with(b"{");
        if let Err(error) = multiplexer.deliver(Bytes::from(line)).await
            && is_meant_as_message
            && !std::mem::replace(&mut has_warned, true)
        {
            tracing::warn!(server, %error, "a server's process writes lines that are not strict JSON, and they are dropped");
        }
    }
}

async fn terminate(mut child: Child, group: ProcessGroup) -> Option<String> {
    for signal in [Signal::TERM, Signal::KILL] {
        if tokio::time::timeout(GRACE_PERIOD, child.wait())
            .await
            .is_ok()
        {
            break;
        }
        group.signal(signal);
    }
    child.wait().await.ok().map(|status| status.to_string())
}
