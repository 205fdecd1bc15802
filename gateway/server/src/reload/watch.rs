//! Noticing that files have changed, and with `watch: true` reloading them.
//!
//! Only a file that is whole counts: one that its writer has closed, one renamed into place, or one
//! behind a swapped link. Half a policy can lack a deny.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use mcp_pep_common::file_stamp::FileStamp;

use super::folder_watcher::FolderWatcher;
use crate::config::{files_in, team_name};
use crate::gateway::Gateway;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// After this many polls, a file that keeps changing no longer delays the reload of the others.
const MAX_UNSETTLED_POLLS: u32 = 8;

/// Where a file is, or would be if it existed.
fn real_path(path: &Path, stamp: Option<&FileStamp>) -> Option<PathBuf> {
    if let Some(stamp) = stamp {
        return Some(stamp.real_path.clone());
    }
    let absolute = std::path::absolute(path).ok()?;
    let folder = absolute.parent()?.canonicalize().ok()?;
    Some(folder.join(path.file_name()?))
}

pub(crate) struct FileWatch {
    gateway: Arc<Gateway>,
    folder_watcher: Option<FolderWatcher>,
    last_poll: Vec<FileState>,
    /// The poll that was last acted on.
    handled: Vec<FileState>,
    unsettled_polls: u32,
}

/// A file's stamp and, if the file has changed, whether its writer has finished.
type FileState = (Option<FileStamp>, Option<bool>);
/// The files that may be half-written, each as it was last loaded.
type IncompleteFiles = Vec<(PathBuf, Option<FileStamp>)>;

impl FileWatch {
    pub(crate) fn new(gateway: Arc<Gateway>) -> Self {
        let mut watch = Self {
            gateway,
            folder_watcher: None,
            last_poll: Vec::new(),
            handled: Vec::new(),
            unsettled_polls: 0,
        };
        watch.update_watches();
        watch
    }

    /// The files to watch, and how each looked when it was loaded.
    fn update_watches(&mut self) -> Vec<(PathBuf, Option<FileStamp>)> {
        let files = self
            .gateway
            .loaded_files
            .try_lock()
            .filter(|_| self.gateway.snapshot.load().watch)
            .map(|files| files.clone());
        let Some(mut files) = files else {
            return Vec::new();
        };
        let teams = self.gateway.snapshot.load().teams_folder.clone();
        let mut unloaded = teams
            .as_deref()
            .and_then(|folder| files_in(folder).ok())
            .unwrap_or_default();
        unloaded.retain(|path| files.iter().all(|(loaded, _)| loaded != path));
        files.extend(unloaded.into_iter().map(|path| (path, None)));
        if self.folder_watcher.is_none() {
            self.folder_watcher = FolderWatcher::new()
                .inspect_err(|error| tracing::warn!(%error, "cannot watch files"))
                .ok();
        }
        let real_paths: Vec<_> = files
            .iter()
            .filter_map(|(path, stamp)| real_path(path, stamp.as_ref()))
            .collect();
        if let Some(folder_watcher) = &mut self.folder_watcher {
            folder_watcher.update_watches(
                &real_paths,
                teams.and_then(|folder| folder.canonicalize().ok()),
            );
        }
        files
    }

    pub(crate) async fn run(mut self) {
        let gateway = self.gateway.clone();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let polling = tokio::task::spawn_blocking(move || (self.poll(), self));
            let Ok((change, watch)) = polling.await else {
                return;
            };
            self = watch;
            if let Some(incomplete) = change {
                gateway.reload(incomplete).await;
            }
        }
    }

    /// Updates what follows the files even without `watch`: a metric, and the processes' confinement.
    fn refresh_from_disk(&self) {
        {
            let mut applied_files = self.gateway.applied_files.lock();
            self.gateway
                .metrics
                .last_reload_ok
                .set(applied_files.matches_disk().into());
        }
        // A reload under way sets newer bounds than these would be.
        if let Some(_no_reload) = self.gateway.loaded_files.try_lock() {
            self.gateway.snapshot.load().bound_processes();
        }
    }

    /// If it is time to reload, returns the files that the reload must not read.
    fn poll(&mut self) -> Option<IncompleteFiles> {
        self.refresh_from_disk();
        let files = self.update_watches();
        let folder_watcher = self.folder_watcher.as_ref().filter(|_| !files.is_empty())?;
        let teams = self.gateway.snapshot.load().teams_folder.clone();
        let poll: Vec<FileState> = files
            .iter()
            .map(|(path, loaded)| {
                file_state(path, loaded.as_ref(), teams.as_deref(), folder_watcher)
            })
            .collect();
        // Waiting for a second, equal poll lets the events arrive, and several files change together.
        let is_settled = std::mem::replace(&mut self.last_poll, poll.clone()) == poll;
        self.unsettled_polls = if is_settled {
            0
        } else {
            (self.unsettled_polls + 1) % MAX_UNSETTLED_POLLS
        };
        if self.unsettled_polls > 0 || self.handled == poll {
            return None;
        }
        let any_is_complete = poll
            .iter()
            .any(|(_, is_complete)| *is_complete == Some(true));
        let mut incomplete = Vec::new();
        for ((path, before), (_, is_complete)) in files.into_iter().zip(&poll) {
            if *is_complete != Some(false) {
                continue;
            }
            tracing::warn!(
                "{} is still being written, and is loaded once its writer closes it",
                path.display()
            );
            incomplete.push((path, before));
        }
        self.handled = if is_settled { poll } else { Vec::new() };
        any_is_complete.then_some(incomplete)
    }
}

fn file_state(
    path: &Path,
    loaded: Option<&FileStamp>,
    teams_folder: Option<&Path>,
    folder_watcher: &FolderWatcher,
) -> FileState {
    let now = FileStamp::of(path);
    if now.as_ref() == loaded {
        return (now, None);
    }
    let is_complete = match &now {
        Some(now) => folder_watcher.is_write_complete(loaded, now),
        None => Some(true),
    };
    // A new team that no event tells of came behind a link, or with its whole folder.
    let is_team = path.parent() == teams_folder && team_name(path).is_some();
    (now, is_complete.or(is_team.then_some(true)))
}
