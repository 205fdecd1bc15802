//! The errors of a backend.

use std::io;

use mcp_pep_state::error::StoreError;
use mcp_pep_wire::json;

use crate::not_mcp::NotMcp;

/// Why a call did not get a response from its server. The cause is in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BackendError {
    /// `sent` says whether the server may have seen the call.
    Unavailable {
        sent: bool,
    },
    NotMcp(NotMcp),
    /// A stdio server's process could not take or answer the call.
    Process {
        sent: bool,
        fault: ProcessFault,
    },
    /// The server, or the authorization server, refused the gateway's credential.
    CredentialRefused,
    CredentialUnavailable,
    /// The user has no credential of their own for the server.
    NotConnected,
    Store(StoreError),
}

/// What is wrong with a stdio server. The caller is told this, so it names no path or command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ProcessFault {
    #[error("the program in its `command` was not found")]
    NoProgram,
    #[error("the program in its `command` is not executable")]
    NotExecutable,
    #[error("the interpreter that its program names after `#!` was not found")]
    NoInterpreter,
    #[error("its working folder (`cwd`) does not exist")]
    NoFolder,
    #[error("it cannot be confined on this system, and lacks `confine: false`")]
    NoConfinement,
    #[error("its process cannot be started ({0})")]
    Spawn(io::ErrorKind),
    #[error("it is full for this caller, who has reached the limit `processes.per_caller`")]
    CallerFull,
    #[error("it is full, having reached `processes.max` or the limit on open files")]
    Full,
    #[error("its process has just exited, and is not started again yet (the back-off is {0} ms)")]
    BackingOff(u32),
    #[error("its process exited at start, before it sent any message")]
    ExitedAtStart,
    #[error("its process ended before it answered")]
    Exited,
    #[error("its session was closed before it answered")]
    Closed,
    #[error("its answer is larger than limits.answer_size")]
    TooLong,
    #[error("its answer cannot be read as JSON ({0})")]
    Unreadable(json::Fault),
    #[error("its answer follows other text on one line, so its logs must go to standard error")]
    BehindText,
    #[error("the request is no JSON-RPC message")]
    BadRequest,
}

/// Why an endpoint or a backend cannot be built from its settings.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the url of `{0}` cannot be used in a request")]
    Url(String),
    #[error("{0}: {1}")]
    ServerName(String, rustls::pki_types::InvalidDnsNameError),
    #[error(transparent)]
    Proxy(#[from] mcp_pep_auth::outgoing::InvalidVariable),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    #[error(transparent)]
    Keys(#[from] mcp_pep_auth::keys::KeysError),
}
