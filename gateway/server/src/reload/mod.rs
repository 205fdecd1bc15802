//! Replacing the configuration of a running gateway.

mod folder_watcher;
mod report;
mod watch;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use mcp_pep_audit::record::{Record, Reload};
use mcp_pep_common::file_stamp::FileStamp;
use mcp_pep_policy::yaml::{Problem, Problems};

use crate::config::{AppliedFiles, Config, FileDigest, Files, LastGoodTeams};
use crate::gateway::{Gateway, LastReload, Snapshot, SnapshotError};

pub(crate) use watch::FileWatch;

const MAX_LOAD_ATTEMPTS: u32 = 10;
/// A file that changes during this attempt or a later one counts as half-written from then on. If it
/// is a team's file, that stops only that team.
const ATTEMPTS_UNTIL_INCOMPLETE: u32 = 3;

/// Loads the files, again if one was replaced meanwhile, so that two versions are never mixed.
/// `incomplete` and `last_good` are empty at the start of a gateway.
pub(crate) fn load(
    path: &Path,
    incomplete: &[(PathBuf, Option<FileStamp>)],
    last_good: &LastGoodTeams,
) -> (Result<Config, Problems>, Files) {
    let mut attempts = 0;
    let mut incomplete = incomplete.to_vec();
    loop {
        let mut files = Files::beside(path);
        files.incomplete.clone_from(&incomplete);
        let config = Config::load_with_fallback(&mut files, path, last_good);
        attempts += 1;
        let changed = files.changed_during_load();
        if changed.is_empty() {
            return (config, files);
        }
        if attempts == MAX_LOAD_ATTEMPTS {
            let problem = Problem::new("the files keep changing while they are read");
            return (Err(problem.into()), files);
        }
        if attempts >= ATTEMPTS_UNTIL_INCOMPLETE {
            incomplete.extend(changed);
        }
    }
}

impl Gateway {
    /// `incomplete` has the files that may be half-written, each as it was last loaded.
    pub(crate) async fn reload(self: &Arc<Self>, incomplete: Vec<(PathBuf, Option<FileStamp>)>) {
        let gateway = self.clone();
        tokio::task::spawn_blocking(move || gateway.reload_now(&incomplete))
            .await
            .ok();
    }

    fn reload_now(&self, incomplete: &[(PathBuf, Option<FileStamp>)]) {
        let mut loaded_files = self.loaded_files.lock();
        let last_good = self.snapshot.load().last_good_teams.clone();
        let (config, files) = load(&self.config_path, incomplete, &last_good);
        let previous = std::mem::replace(&mut *loaded_files, files.stamps);
        if !config
            .as_ref()
            .is_ok_and(|config| config.teams.broken.is_empty())
        {
            // A broken load stops early, and the files that it never reached must stay watched.
            let unread: Vec<_> = previous
                .into_iter()
                .filter(|(path, _)| loaded_files.iter().all(|(read, _)| read != path))
                .collect();
            loaded_files.extend(unread);
        }
        let result = config.and_then(|config| {
            let applied = self.apply(&config, files.digests);
            applied.map_err(|error| Problem::new(error.to_string()).into())
        });
        self.metrics.reload(result.is_ok());
        *self.last_reload.lock() = Some(LastReload {
            at: SystemTime::now(),
            succeeded: result.is_ok(),
        });
        if let Err(problems) = &result {
            let error = problems.to_string();
            if let Some(console) = &self.snapshot.load().console {
                console.note_failed_reload(problems.without_excerpts());
            }
            self.applied_files.lock().note_failed_load();
            self.metrics.last_reload_ok.set(0);
            let record = Reload {
                result: "error".into(),
                policies: None,
                detail: Some(error.lines().next().unwrap_or_default().into()),
            };
            self.services.trail.append(&Record::Reload(record));
            tracing::error!("reload failed, so nothing changed: {error}");
        }
        self.services.trail.flush();
        self.free_retired();
    }

    fn apply(
        &self,
        config: &Config,
        digests: HashMap<PathBuf, FileDigest>,
    ) -> Result<(), SnapshotError> {
        let previous = self.snapshot.load_full();

        let snapshot = Arc::new(Snapshot::build(
            config,
            self.bound,
            &self.services.keys,
            &self.metrics,
            Some(&previous),
        )?);
        self.record_policies(config, |policies| {
            Record::Reload(Reload {
                result: "ok".into(),
                policies: Some(policies),
                detail: None,
            })
        });
        self.publish(snapshot.clone());
        for (name, endpoint) in &previous.servers {
            let successor = snapshot.servers.get(name);
            endpoint
                .backend
                .retire(successor.map(|successor| &*successor.backend));
        }
        self.retired.lock().extend(previous.endpoints().cloned());
        let unapplied = self.startup.differences(&config.startup);
        if !unapplied.is_empty() {
            tracing::warn!(
                "these settings changed but need a restart: {}",
                unapplied.join(", ")
            );
        }
        let mut applied_files = self.applied_files.lock();
        *applied_files = AppliedFiles::new(digests, config, unapplied);
        self.metrics
            .last_reload_ok
            .set(applied_files.is_complete().into());
        tracing::info!(servers = config.servers.len(), "reloaded");
        Ok(())
    }
}
