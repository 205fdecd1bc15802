//! Keeping a server's process from the gateway's own files, with Landlock.
//!
//! The gateway starts its own binary, which confines itself and then becomes the server. Landlock
//! only grants, so everything is granted except the protected paths and the folders that lead to
//! them. It also keeps the process from the memory and environment of any process outside it.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use landlock::{
    ABI, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError,
};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use serde::{Deserialize, Serialize};

use crate::config::{ProtectedFiles, StdioUpstream};

/// The hidden command of this binary that runs [`exec_confined`].
pub const CONFINE_COMMAND: &str = "confine-process";
const PLAN_VARIABLE: &str = "MCP_PEP_CONFINEMENT";
/// The first that can forbid truncating a file. It came with Linux 6.2.
const LANDLOCK_VERSION: ABI = ABI::V3;
const MAX_LINKS: usize = 40;

/// The server's environment is in here, so that a variable such as `LD_PRELOAD` takes effect only
/// once the process is confined.
#[derive(Serialize, Deserialize)]
struct Plan {
    protected: ProtectedFiles,
    program: PathBuf,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
}

fn reading() -> BitFlags<AccessFs> {
    AccessFs::ReadFile.into()
}

fn writing() -> BitFlags<AccessFs> {
    AccessFs::from_write(LANDLOCK_VERSION)
}

fn empty_ruleset() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(reading() | writing())?
        .create()
}

pub(super) fn check_support() -> Result<(), String> {
    empty_ruleset().map(drop).map_err(|_| {
        "it cannot be confined, since this system lacks Landlock (Linux 6.2 or later); with `confine: false` it runs, and can read the gateway's keys".to_owned()
    })
}

pub(super) fn confined_command(
    program: PathBuf,
    config: &StdioUpstream,
    protected: &ProtectedFiles,
) -> Result<Command, String> {
    check_support()?;
    let plan = Plan {
        protected: protected.clone(),
        program,
        arguments: config.arguments.clone(),
        environment: config.environment.clone(),
    };
    // This is the running binary even after an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("mcp-pep").arg(CONFINE_COMMAND).env_clear();
    command.env(PLAN_VARIABLE, serde_json::to_string(&plan).map_err(|error| error.to_string())?);
    Ok(command)
}

/// Confines this process, and replaces it with the server. It returns only with an error.
pub fn exec_confined() -> Box<dyn std::error::Error + Send + Sync> {
    let confine = || -> Result<Plan, Box<dyn std::error::Error + Send + Sync>> {
        let plan: Plan = serde_json::from_str(&std::env::var(PLAN_VARIABLE)?)?;
        let ProtectedFiles { secrets, read_only } = &plan.protected;
        let ruleset = grant_all_except(empty_ruleset()?, reading(), secrets.iter())?;
        let ruleset = grant_all_except(ruleset, writing(), secrets.iter().chain(read_only))?;
        drop_overriding_capabilities()?;
        ruleset.restrict_self()?;
        Ok(plan)
    };
    match confine() {
        Ok(plan) => {
            Command::new(plan.program).args(plan.arguments).env_clear().envs(plan.environment).exec().into()
        }
        Err(error) => error,
    }
}

/// With these, root could read another process's environment, or the disk itself, despite Landlock.
/// `restrict_self` sets `no_new_privs`, so they do not come back with the next program.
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
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        set.remove(overriding);
    }
    set_capabilities(None, sets)
}

fn grant_all_except<'a>(
    mut ruleset: RulesetCreated,
    access: BitFlags<AccessFs>,
    protected: impl Iterator<Item = &'a PathBuf>,
) -> Result<RulesetCreated, RulesetError> {
    let mut folders = BTreeSet::new();
    let targets: BTreeSet<_> = protected.map(|path| resolve(path, &mut folders)).collect();
    // A right belongs to an inode, so granting a hard link would grant the protected file.
    let inodes: HashSet<_> =
        targets.iter().filter_map(|path| path.metadata().ok()).map(|file| (file.dev(), file.ino())).collect();
    let open_folders =
        folders.iter().filter(|folder| !folder.ancestors().any(|above| targets.contains(above)));
    for entry in open_folders.flat_map(|folder| folder.read_dir().into_iter().flatten().flatten()) {
        let path = entry.path();
        if folders.contains(&path) || targets.contains(&path) {
            continue;
        }
        let Ok(handle) =
            rustix::fs::open(&path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
        else {
            continue;
        };
        let handle = std::fs::File::from(handle);
        let Ok(found) = handle.metadata() else { continue };
        let granted = match FileType::from_raw_mode(found.mode()) {
            FileType::Symlink => continue,
            _ if inodes.contains(&(found.dev(), found.ino())) => continue,
            FileType::Directory => access,
            _ => access & AccessFs::from_file(LANDLOCK_VERSION),
        };
        ruleset = ruleset.add_rule(PathBeneath::new(handle, granted))?;
    }
    Ok(ruleset)
}

/// Where `path` leads. Every folder in which a name is looked up on the way is added to `folders`,
/// since whoever can replace an entry there can make the path lead elsewhere.
fn resolve(path: &Path, folders: &mut BTreeSet<PathBuf>) -> PathBuf {
    let reversed = |path: &Path| -> Vec<OsString> { path.iter().rev().map(OsString::from).collect() };
    let (mut current, mut remaining, mut links) = (PathBuf::from("/"), reversed(path), 0);
    while let Some(name) = remaining.pop() {
        match Path::new(&name).components().next() {
            Some(Component::RootDir) => current = PathBuf::from("/"),
            Some(Component::ParentDir) => _ = current.pop(),
            Some(Component::Normal(name)) => {
                folders.insert(current.clone());
                match current.join(name).read_link() {
                    Ok(target) if links < MAX_LINKS => {
                        links += 1;
                        remaining.extend(reversed(&target));
                    }
                    _ => current.push(name),
                }
            }
            _ => {}
        }
    }
    current
}
