//! Sharing the process's limit on open files between connections and stdio servers' pipes.

use std::sync::LazyLock;

use mcp_pep_proxy::settings::{Limits, UpstreamConfig};

use crate::config::Config;

/// These files are left for the audit trail, the store, key fetches and the admin listener.
const SPARE_FILES: usize = 64;
/// A process takes its input, its output, and a handle by which its exit is noticed.
const FILES_PER_PROCESS: usize = 3;
/// Each client's connection may need another to the upstream.
const FILES_PER_CONNECTION: usize = 2;

/// The limit on open files. The first use raises the soft limit to the hard one.
static LIMIT: LazyLock<usize> = LazyLock::new(|| {
    usize::try_from(rlimit::increase_nofile_limit(u64::MAX).unwrap_or(1024)).unwrap_or(usize::MAX)
});

pub(crate) struct FileBudget {
    connections: usize,
    /// The processes that there is room for, and those that all servers together may ask for.
    processes: usize,
    processes_wanted: usize,
}

impl FileBudget {
    /// Processes get what their settings ask for, but at most half of the files.
    pub(crate) fn of(config: &Config) -> Self {
        let mut processes_wanted = 0_usize;
        for server in &config.servers {
            if let UpstreamConfig::Stdio(stdio) = &server.backend.upstream {
                // Comparing pins takes one process more.
                processes_wanted = processes_wanted.saturating_add(stdio.max).saturating_add(1);
            }
        }
        let files = LIMIT.saturating_sub(SPARE_FILES);
        let processes = processes_wanted.min(files / 2 / FILES_PER_PROCESS);
        if processes < processes_wanted {
            tracing::warn!(
                open_files = *LIMIT,
                processes,
                "the limit on open files has room for fewer processes than `processes.max` allows"
            );
        }
        let connections = (files - processes * FILES_PER_PROCESS) / FILES_PER_CONNECTION;
        Self {
            connections,
            processes,
            processes_wanted,
        }
    }

    /// Lowers `limits` to what there are files for. One caller's calls cannot take them all.
    pub(crate) fn applied_to(&self, limits: Limits) -> Limits {
        Limits {
            connections: limits.connections.min(self.connections),
            calls_per_caller: limits.calls_per_caller.min((self.connections / 4).max(1)),
            ..limits
        }
    }

    /// How many processes a server with this `processes.max` may run.
    pub(crate) fn share_of_processes(&self, max: usize) -> usize {
        if self.processes == self.processes_wanted {
            return max;
        }
        (max.saturating_mul(self.processes) / self.processes_wanted).max(1)
    }
}
