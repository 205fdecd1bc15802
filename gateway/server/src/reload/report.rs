//! Reports a newly loaded configuration to the audit trail, the log and the metrics.

use mcp_pep_audit::record::{Pairs, PinsInForce, Record, TeamFileBroken, Text};
use mcp_pep_common::metrics::label_set;

use crate::config::{BrokenTeam, Config};
use crate::gateway::Gateway;
use crate::telemetry::set_log_level;

impl Gateway {
    /// Records which policies are about to be in force, with their texts.
    pub(crate) fn record_policies(
        &self,
        config: &Config,
        record: impl FnOnce(Pairs<Text>) -> Record,
    ) {
        let trail = &self.services.trail;
        let digests = || {
            config
                .servers
                .iter()
                .map(|server| (server.name(), server.backend.policy_text.digest.as_str()))
        };
        for server in &config.servers {
            if let Some((_, text)) = &server.backend.shadow {
                trail.store_policy(text);
            }
            trail.store_policy(&server.backend.policy_text);
        }
        let policies = digests().map(|(server, digest)| (server.into(), digest.into()));
        trail.append(&record(Pairs(policies.collect())));
        for server in &config.servers {
            if let Some(pins) = server.policy().pins()
                && let Some(file) = &server.pins_file
            {
                let next = pins.next.as_ref();
                trail.append(&Record::Pins(PinsInForce {
                    server: server.name().into(),
                    pins: Text::from(&file.digest),
                    approved_by: Text::from(&pins.approved_by),
                    approved_at: Text::from(&pins.approved_at),
                    next_approved_by: next.map(|next| Text::from(&next.approved_by)),
                    next_approved_at: next.map(|next| Text::from(&next.approved_at)),
                }));
            }
        }
        self.report_broken_teams(&config.teams.broken);
        self.metrics.policies_in_force(digests());
        set_log_level(config.log_level);
        self.report_observing_servers(config);
    }

    fn report_observing_servers(&self, config: &Config) {
        self.metrics.observing.clear();
        for server in &config.servers {
            if server.backend.is_observing() {
                tracing::warn!(
                    server = server.name(),
                    "this server is in `mode: observe`: its rules are NOT enforced"
                );
                let labels = label_set([("server", Some(server.name()))]);
                self.metrics.observing.get_or_create(&labels).set(1);
            }
        }
    }

    fn report_broken_teams(&self, broken: &[BrokenTeam]) {
        let trail = &self.services.trail;
        for BrokenTeam {
            name,
            problems,
            is_serving,
        } in broken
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
            trail.append(&Record::TeamFileBroken(TeamFileBroken {
                server: Text::from(name),
                serving: *is_serving,
            }));
        }
        self.metrics.broken_teams.set(broken.len() as i64);
    }
}
