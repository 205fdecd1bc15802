//! File system events, which tell whether a file's writer has finished.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_pep_common::file_stamp::FileStamp;
use notify::event::{AccessKind, AccessMode, ModifyKind, RenameMode};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

/// For each watched file, whether the last thing that happened to it was a close or a rename into place.
type WriteStates = Arc<Mutex<HashMap<PathBuf, bool>>>;

pub(super) struct FolderWatcher {
    watcher: RecommendedWatcher,
    /// The watched folders, each with its inode, since a watch stays with a folder that is moved away.
    folders: HashSet<(PathBuf, u64)>,
    write_states: WriteStates,
}

impl FolderWatcher {
    pub(super) fn new() -> notify::Result<Self> {
        let write_states = WriteStates::default();
        let shared_states = write_states.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            let Ok(Event { kind, paths, .. }) = event else {
                return;
            };
            let is_complete = match kind {
                EventKind::Modify(ModifyKind::Name(RenameMode::To | RenameMode::Any))
                | EventKind::Access(AccessKind::Close(AccessMode::Write)) => true,
                EventKind::Create(_) | EventKind::Modify(ModifyKind::Data(_)) => false,
                _ => return,
            };
            for path in paths {
                shared_states.lock().insert(path, is_complete);
            }
        })?;
        Ok(Self {
            watcher,
            folders: HashSet::new(),
            write_states,
        })
    }

    /// Watches the folders that the files really are in, since a replaced file loses its own watch.
    pub(super) fn update_watches(&mut self, files: &[PathBuf], teams: Option<PathBuf>) {
        let paths: HashSet<_> = files
            .iter()
            .filter_map(|file| file.parent())
            .map(Path::to_owned)
            .chain(teams)
            .collect();
        let folders: HashSet<_> = paths
            .into_iter()
            .filter_map(|path| Some((path.clone(), path.metadata().ok()?.ino())))
            .collect();
        self.write_states.lock().retain(|path, _| path.exists());
        for (folder, _) in self.folders.difference(&folders) {
            self.watcher.unwatch(folder).ok();
        }
        for (folder, _) in folders.difference(&self.folders) {
            // What is in a folder by the time that it is watched came with that folder.
            let existing_files = files.iter().filter(|file| file.parent() == Some(folder));
            self.write_states
                .lock()
                .extend(existing_files.map(|file| (file.clone(), true)));
            if let Err(error) = self.watcher.watch(folder, RecursiveMode::NonRecursive) {
                tracing::warn!(%error, "cannot watch {}; changes there need SIGHUP", folder.display());
            }
        }
        self.folders = folders;
    }

    /// Returns `None` for a file that was there all along, and that nobody has touched.
    pub(super) fn is_write_complete(
        &self,
        before: Option<&FileStamp>,
        now: &FileStamp,
    ) -> Option<bool> {
        let is_complete = self.write_states.lock().get(&now.real_path).copied();
        is_complete.or_else(|| before.map(|before| before.real_path != now.real_path))
    }
}
