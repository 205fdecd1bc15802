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

static REAPER: LazyLock<Option<Mutex<Child>>> = LazyLock::new(|| {
    let start = |program| {
        let mut command = Command::new(program);
        command
            .arg(REAPER_COMMAND)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
    };
    let warn = |error: &io::Error| tracing::warn!(%error, "if the gateway is killed, servers' processes may be left behind");
    std::env::current_exe()
        .and_then(start)
        .inspect_err(warn)
        .ok()
        .map(Mutex::new)
});

static RUNNING: AtomicUsize = AtomicUsize::new(0);

pub fn running_processes() -> usize {
    RUNNING.load(Ordering::Relaxed)
}

/// A process and all that it started. Dropping it kills whatever is left of them.
pub(super) struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    /// Called before a process starts, so that the reaper is there to hear of it at once.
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
        self.0.map(|group| kill_process_group(group, signal));
    }

    fn notify_reaper(&self, sign: char) {
        if let Some((reaper, group)) = REAPER.as_ref().zip(self.0) {
            reaper.lock().stdin.as_mut().map(|pipe| {
                pipe.write_all(format!("{sign}{}\n", group.as_raw_nonzero()).as_bytes())
            });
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

pub fn reap() {
    let mut groups = HashSet::new();
    for change in io::stdin()
        .lock()
        .lines()
        .map_while(Result::ok)
        .filter_map(|line| line.parse::<i32>().ok())
    {
        if change > 1 {
            groups.insert(change)
        } else {
            groups.remove(&change.saturating_neg())
        };
    }
    groups
        .into_iter()
        .filter_map(Pid::from_raw)
        .for_each(|group| _ = kill_process_group(group, Signal::KILL));
}
