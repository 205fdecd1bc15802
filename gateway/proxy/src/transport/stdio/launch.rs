//! Finding a server's program and spawning it, or telling why that is not possible.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::fs::{Access, access};
use tokio::process::{Child, Command};

use super::confine::confined_command;
use super::reaper::ProcessGroup;
use crate::error::ProcessFault;
use crate::settings::{ProtectedFiles, StdioUpstream};

/// Linux reads no more than this of a script's `#!` line.
const MAX_INTERPRETER_LINE: u64 = 256;

/// Returns the child, and the bytes that must come first on its input.
pub(super) fn spawn(
    config: &StdioUpstream,
    protected: &ProtectedFiles,
    reads_stderr: bool,
) -> Result<(Child, Vec<u8>), ProcessFault> {
    let program = runnable_program(config)?;
    let (mut command, first_input) = if config.is_confined {
        let (command, launch) = confined_command(program, config, protected)?;
        (Command::from(command), launch)
    } else {
        (unconfined_command(program, config), Vec::new())
    };
    let stderr = if config.shows_stderr {
        Stdio::inherit()
    } else if reads_stderr {
        Stdio::piped()
    } else {
        Stdio::null()
    };
    ProcessGroup::prepare();
    let child = command
        .current_dir(&config.folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(stderr)
        .process_group(0)
        .spawn()
        .map_err(|error| {
            tracing::warn!(%error, "the system refused to start a process");
            ProcessFault::Spawn(error.kind())
        })?;
    Ok((child, first_input))
}

/// Says why a command could not start, as far as that shows without starting it.
pub fn check_command(config: &StdioUpstream) -> Result<(), String> {
    match runnable_program(config) {
        Ok(_) => Ok(()),
        Err(fault) => Err(format!("`{}` cannot start: {fault}", config.program)),
    }
}

fn runnable_program(config: &StdioUpstream) -> Result<PathBuf, ProcessFault> {
    if !config.folder.join(".").is_dir() {
        return Err(ProcessFault::NoFolder);
    }
    let program = find_program(config)?;
    if interpreter_of(&program).is_some_and(|path| !config.folder.join(path).exists()) {
        return Err(ProcessFault::NoInterpreter);
    }
    Ok(program)
}

fn unconfined_command(program: PathBuf, config: &StdioUpstream) -> Command {
    let mut command = Command::new(program);
    command
        .args(&config.arguments)
        .env_clear()
        .envs(config.environment.iter().cloned());
    command
}

fn find_program(config: &StdioUpstream) -> Result<PathBuf, ProcessFault> {
    let mut fault = ProcessFault::NoProgram;
    for program in candidates(config) {
        if program.is_file() && access(&program, Access::EXEC_OK).is_ok() {
            return std::path::absolute(program).map_err(|error| ProcessFault::Spawn(error.kind()));
        }
        if program.exists() {
            fault = ProcessFault::NotExecutable;
        }
    }
    Err(fault)
}

/// The child gets no PATH unless it is given one. Its program is then looked for in the gateway's.
fn candidates(config: &StdioUpstream) -> Vec<PathBuf> {
    if config.program.contains('/') {
        return vec![config.folder.join(&config.program)];
    }
    let search_path = match config.environment.iter().find(|(name, _)| name == "PATH") {
        Some((_, given)) => OsString::from(given),
        None => std::env::var_os("PATH").unwrap_or_default(),
    };
    std::env::split_paths(&search_path)
        .map(|folder| folder.join(&config.program))
        .collect()
}

/// Returns the path after a script's `#!`. If that is missing, the system blames the script itself,
/// and a confined process could not report even that.
fn interpreter_of(program: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    let file = File::open(program).ok()?;
    file.take(MAX_INTERPRETER_LINE)
        .read_to_end(&mut start)
        .ok()?;
    let line = start
        .strip_prefix(b"#!")?
        .split(|byte| *byte == b'\n')
        .next()?;
    let mut words = str::from_utf8(line).ok()?.split([' ', '\t']);
    words.find(|word| !word.is_empty()).map(PathBuf::from)
}
