//! No server's process outlives the gateway, even one that is killed. A small second process holds
//! the list of process groups, and ends them when its pipe from the gateway closes.

use std::collections::HashSet;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};

/// The hidden command of this binary that runs [`reap`].
pub const REAPER_COMMAND: &str = "reap-processes";

static REAPER: LazyLock<Option<Mutex<Child>>> = LazyLock::new(|| match start_reaper() {
    Ok(reaper) => Some(Mutex::new(reaper)),
    Err(error) => {
        tracing::warn!(%error, "if the gateway is killed, servers' processes may be left behind");
        None
    }
});

static RUNNING: AtomicUsize = AtomicUsize::new(0);

pub fn running_processes() -> usize {
    RUNNING.load(Ordering::Relaxed)
}

fn start_reaper() -> io::Result<Child> {
    Command::new(std::env::current_exe()?)
        .arg(REAPER_COMMAND)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
}

/// A process and all that it started. Dropping it kills whatever is left of them.
pub(super) struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    /// Starts the reaper. Call this before a process starts, so that it can be registered at once.
    pub(super) fn prepare() {
        LazyLock::force(&REAPER);
    }

    pub(super) fn adopt(leader: Option<u32>) -> Self {
        let group = Self(leader.and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        group.notify_reaper('+');
        RUNNING.fetch_add(1, Ordering::Relaxed);
        group
    }

    pub(super) fn signal(&self, signal: Signal) {
        if let Some(group) = self.0 {
            kill_process_group(group, signal).ok();
        }
    }

    /// `sign` is `+` to add the group to the reaper's list, and `-` to remove it.
    fn notify_reaper(&self, sign: char) {
        if let Some(reaper) = REAPER.as_ref()
            && let Some(group) = self.0
            && let Some(pipe) = &mut reaper.lock().stdin
        {
            let line = format!("{sign}{}\n", group.as_raw_nonzero());
            pipe.write_all(line.as_bytes()).ok();
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.notify_reaper('-');
        RUNNING.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Reads `+id` and `-id` lines until its input closes, and then kills the groups that are left.
pub fn reap() {
    let mut groups = HashSet::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        let Ok(change) = line.parse::<i32>() else {
            continue;
        };
        // Group 1 is never added, since signalling it would signal every process.
        if change > 1 {
            groups.insert(change);
        } else {
            groups.remove(&change.saturating_neg());
        }
    }
    for group in groups.into_iter().filter_map(Pid::from_raw) {
        kill_process_group(group, Signal::KILL).ok();
    }
}
