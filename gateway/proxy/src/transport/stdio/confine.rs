//! Keeping a server's process from the gateway's own files, with Landlock.
//!
//! The gateway starts its own binary, which confines itself and then becomes the server. Landlock
//! only grants, so everything is granted except the protected paths and the folders that lead to
//! them. It also keeps the process from the memory and environment of any process outside it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError,
};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use serde::{Deserialize, Serialize};

use crate::error::ProcessFault;
use crate::settings::{ProtectedFiles, ResolvedPaths, StdioUpstream};

/// The hidden command of this binary that runs [`exec_confined`].
pub const CONFINE_COMMAND: &str = "confine-process";
/// This is the first version that can forbid truncating a file. It came with Linux 6.2.
const LANDLOCK_VERSION: ABI = ABI::V3;

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// What to confine and what to run. The server's environment is in here, so that a variable such as
/// `LD_PRELOAD` takes effect only once the process is confined.
#[derive(Serialize, Deserialize)]
struct Launch {
    protected: ProtectedFiles,
    program: PathBuf,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
}

fn read_access() -> BitFlags<AccessFs> {
    AccessFs::ReadFile.into()
}

fn write_access() -> BitFlags<AccessFs> {
    AccessFs::from_write(LANDLOCK_VERSION)
}

fn empty_ruleset() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(read_access() | write_access())?
        .create()
}

pub(super) fn check_support() -> Result<(), String> {
    empty_ruleset().map(drop).map_err(|_| {
        "it cannot be confined, since this system lacks Landlock (Linux 6.2 or later); with `confine: false` it runs, and can read the gateway's keys".to_owned()
    })
}

/// Returns the command that starts a confined server, and the bytes that must come first on its input.
pub(super) fn confined_command(
    program: PathBuf,
    config: &StdioUpstream,
    protected: &ProtectedFiles,
) -> Result<(Command, Vec<u8>), ProcessFault> {
    check_support().map_err(|_| ProcessFault::NoConfinement)?;
    let launch = Launch {
        protected: protected.clone(),
        program,
        arguments: config.arguments.clone(),
        environment: config.environment.clone(),
    };
    let launch =
        serde_json::to_vec(&launch).map_err(|_| ProcessFault::Spawn(ErrorKind::InvalidFilename))?;
    // This is the running binary even after an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("mcp-pep").arg(CONFINE_COMMAND).env_clear();
    let first_input = [&launch.len().to_ne_bytes(), launch.as_slice()].concat();
    Ok((command, first_input))
}

/// Reads with no buffer, since the rest of the input is the server's.
fn read_launch() -> Result<Launch, AnyError> {
    let mut input = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let mut length = [0; size_of::<usize>()];
    input.read_exact(&mut length)?;
    let mut launch = Vec::new();
    input
        .take(usize::from_ne_bytes(length) as u64)
        .read_to_end(&mut launch)?;
    Ok(serde_json::from_slice(&launch)?)
}

/// Confines this process, and replaces it with the server. It returns only with an error.
pub fn exec_confined() -> AnyError {
    let launch = match confine_self() {
        Ok(launch) => launch,
        Err(error) => return error,
    };
    Command::new(launch.program)
        .args(launch.arguments)
        .env_clear()
        .envs(launch.environment)
        .exec()
        .into()
}

fn confine_self() -> Result<Launch, AnyError> {
    let launch = read_launch()?;
    let ruleset = empty_ruleset()?;
    let ruleset = grant_all_except(ruleset, read_access(), &launch.protected.unreadable())?;
    let ruleset = grant_all_except(ruleset, write_access(), &launch.protected.unwritable())?;
    drop_overriding_capabilities()?;
    ruleset.restrict_self()?;
    Ok(launch)
}

/// Drops the capabilities with which root could read another process's environment, or the disk
/// itself, despite Landlock. `restrict_self` sets `no_new_privs`, so they do not come back with the
/// next program.
fn drop_overriding_capabilities() -> rustix::io::Result<()> {
    let overriding = CapabilitySet::SYS_ADMIN
        | CapabilitySet::PERFMON
        | CapabilitySet::SYS_PTRACE
        | CapabilitySet::SYS_RAWIO
        | CapabilitySet::SYS_MODULE
        | CapabilitySet::BPF
        | CapabilitySet::MKNOD;
    let mut sets = capabilities(None)?;
    if !sets.permitted.intersects(overriding) {
        return Ok(());
    }
    sets.effective.remove(overriding);
    sets.permitted.remove(overriding);
    sets.inheritable.remove(overriding);
    set_capabilities(None, sets)
}

fn grant_all_except(
    mut ruleset: RulesetCreated,
    access: BitFlags<AccessFs>,
    protected: &ResolvedPaths,
) -> Result<RulesetCreated, RulesetError> {
    let ResolvedPaths { targets, folders } = protected;
    // A right belongs to an inode, so granting a hard link would grant the protected file.
    let inodes: HashSet<_> = targets
        .iter()
        .filter_map(|path| path.metadata().ok())
        .map(|file| (file.dev(), file.ino()))
        .collect();
    for folder in folders {
        let Ok(entries) = folder.read_dir() else {
            continue;
        };
        for entry in entries.flatten() {
            let path = entry.path();
            if folders.contains(&path) || targets.contains(&path) {
                continue;
            }
            if let Some(rule) = rule_for(&path, access, &inodes) {
                ruleset = ruleset.add_rule(rule)?;
            }
        }
    }
    Ok(ruleset)
}

/// Returns `None` for a symbolic link, a protected inode, and a path that cannot be opened.
fn rule_for(
    path: &Path,
    access: BitFlags<AccessFs>,
    protected_inodes: &HashSet<(u64, u64)>,
) -> Option<PathBeneath<File>> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let metadata = file.metadata().ok()?;
    if protected_inodes.contains(&(metadata.dev(), metadata.ino())) {
        return None;
    }
    let granted = match FileType::from_raw_mode(metadata.mode()) {
        FileType::Symlink => return None,
        FileType::Directory => access,
        _ => access & AccessFs::from_file(LANDLOCK_VERSION),
    };
    Some(PathBeneath::new(file, granted))
}
