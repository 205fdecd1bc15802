//! Replacing the configuration of a running gateway.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_pep_policy::yaml::Problem;

use crate::config::{BrokenTeam, Config, FileDigest, FileStamp, Files};
use crate::drift::AppliedFiles;
use crate::gateway::Gateway;
use crate::snapshot::Snapshot;
use crate::telemetry::set_log_level;
use mcp_pep_wire::json::ObjectWriter;

/// Loads the files, again if one was replaced meanwhile, so that two versions are never mixed.
pub(crate) fn load(
    path: &Path,
    prepare: impl Fn(&mut Files),
) -> (Result<Config, mcp_pep_policy::yaml::Problems>, Files) {
    let (mut attempts, mut restless) = (0, Vec::new());
    loop {
        let mut files = Files::beside(path);
        prepare(&mut files);
        files.unsettled.extend_from_slice(&restless);
        let config = Config::load_from(&mut files, path);
        attempts += 1;
        match files.moved_meanwhile() {
            moved if moved.is_empty() => return (config, files),
            _ if attempts == 10 => {
                return (
                    Err(Problem::new("the files keep changing while they are read").into()),
                    files,
                );
            }
            // They count as half-written from here on, which for a team's file stops only that team.
            moved if attempts >= 3 => restless.extend(moved),
            _ => {}
        }
    }
}

impl Gateway {
    /// `unsettled` are the files that may be half-written, each as it was last loaded.
    pub(crate) async fn reload(self: &Arc<Self>, unsettled: Vec<(PathBuf, Option<FileStamp>)>) {
        let gateway = self.clone();
        tokio::task::spawn_blocking(move || gateway.reload_now(&unsettled))
            .await
            .ok();
    }

    fn reload_now(&self, unsettled: &[(PathBuf, Option<FileStamp>)]) {
        let mut loaded_files = self.loaded_files.lock();
        let (config, files) = load(&self.config_path, |files| {
            (files.unsettled, files.last_good) =
                (unsettled.to_vec(), self.snapshot.load().teams_files.clone())
        });
        let earlier = std::mem::replace(&mut *loaded_files, files.seen);
        if !config
            .as_ref()
            .is_ok_and(|config| config.teams.broken.is_empty())
        {
            // A broken load stops early, and the files that it never reached must stay watched.
            let unread: Vec<_> = earlier
                .into_iter()
                .filter(|(path, _)| loaded_files.iter().all(|(read, _)| read != path))
                .collect();
            loaded_files.extend(unread);
        }
        let result = config
            .map_err(|problems| problems.to_string())
            .and_then(|config| self.apply(&config, files.digests));
        self.metrics.reload(result.is_ok());
        if let Err(error) = &result {
            self.applied_files.lock().note_failed_load();
            self.metrics.last_reload_ok.set(0);
            let mut record = ObjectWriter::default();
            self.trail.append(
                "reload",
                record
                    .text("result", "error")
                    .text("detail", error.lines().next().unwrap_or_default()),
            );
            tracing::error!("reload failed, so nothing changed: {error}");
        }
        self.trail.flush();
        self.free_retired();
    }

    fn apply(&self, config: &Config, digests: HashMap<PathBuf, FileDigest>) -> Result<(), String> {
        let earlier = self.snapshot.load_full();
        let keys = earlier.common.keys.clone();
        let snapshot = Arc::new(Snapshot::build(
            config,
            self.bound,
            keys,
            &self.metrics,
            Some(&earlier),
        )?);
        self.announce(
            "reload",
            config,
            ObjectWriter::default().text("result", "ok"),
        );
        snapshot.bound_processes();
        self.snapshot.store(snapshot.clone());
        self.phase.send_modify(|_| {});
        for (name, route) in &earlier.servers {
            route
                .upstream
                .retire(snapshot.server(name).map(|successor| &successor.upstream));
        }
        self.retired
            .lock()
            .extend(earlier.servers.values().cloned());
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

    /// Records which policies are about to be in force, with their texts.
    pub(crate) fn announce(&self, kind: &str, config: &Config, record: &mut ObjectWriter) {
        let digests = || {
            config
                .servers
                .iter()
                .map(|server| (server.name.as_str(), server.policy_text.digest.as_str()))
        };
        for server in &config.servers {
            server
                .shadow
                .iter()
                .map(|(_, text)| text)
                .chain([&server.policy_text])
                .for_each(|text| self.trail.keep_policy(text));
        }
        let mut policies = ObjectWriter::default();
        for (server, digest) in digests() {
            policies.text(server, digest);
        }
        self.trail.append(kind, record.object("policies", policies));
        for server in &config.servers {
            if let Some((pins, file)) = server.policy.pins().zip(server.pins_file.as_ref()) {
                let mut record = ObjectWriter::default();
                record
                    .text("server", &server.name)
                    .text("pins", &file.digest)
                    .text("approved_by", &pins.approved_by);
                self.trail
                    .append("pins", record.text("approved_at", &pins.approved_at));
            }
        }
        for BrokenTeam {
            name,
            problems,
            is_serving,
        } in &config.teams.broken
        {
            let effect = if *is_serving {
                "keeps its last good files"
            } else {
                "is not served"
            };
            tracing::error!(
                server = name,
                "a team's file is broken, so its server {effect}: {problems}"
            );
            self.trail.append(
                "team_file_broken",
                ObjectWriter::default()
                    .text("server", name)
                    .flag("serving", *is_serving),
            );
        }
        self.metrics
            .broken_teams
            .set(config.teams.broken.len() as i64);
        self.metrics.policies_in_force(digests());
        set_log_level(config.log_level);
    }
}
