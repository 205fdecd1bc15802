//! One team's file, which reaches only what `gateway.yaml` permits it.

use std::path::Path;
use std::sync::Arc;

use mcp_pep_policy::yaml::{Node, Problem, Problems};

use super::{CachedTexts, TeamLoadContext};
use crate::config::server::{self, SharedSettings};
use crate::config::{Files, ServerConfig, environment};

pub(super) const PERMITS: &[&str] = &[
    "command",
    "environment",
    "files",
    "audiences",
    "proxy",
    "observe",
];

pub(super) struct TeamFile<'a> {
    pub(super) name: &'a str,
    pub(super) path: &'a Path,
    pub(super) folder: &'a Path,
    pub(super) permits: &'a [&'a str],
}

impl TeamFile<'_> {
    /// With `cached_texts`, those texts are read and not the files.
    pub(super) fn read(
        &self,
        shared_settings: &SharedSettings<'_>,
        files: &mut Files,
        cached_texts: Option<Arc<CachedTexts>>,
    ) -> Result<(ServerConfig, CachedTexts), Problems> {
        let team_context = TeamLoadContext::new(
            self.folder,
            self.name,
            self.permits.contains(&"files"),
            cached_texts,
        );
        team_context.check_access(self.path, |message| self.problem(&message))?;
        let (server, texts) = files.for_team(team_context, |files| {
            files.protected.add_secret(self.path);
            let source = files.source_at(self.path)?;
            let mut root = source.parse()?;
            root.rewrite_values(&|text| match self.permits.contains(&"environment") {
                false if text.replace("$${", "").contains("${") => {
                    Err(self.permit_error("read the gateway's environment", "environment"))
                }
                _ => environment::expand(text),
            })?;
            self.check_permits(&root)?;
            server::read(self.name, &root, &root, shared_settings, files)
        });
        let server = server?;
        if !shared_settings.has_console && server.policy().approvals().next().is_some() {
            let problem = self.problem(
                "nobody could approve this server's calls, since there are several issuers",
            );
            return Err(problem
                .hint("gateway.yaml needs `console: { issuer: ... }`")
                .into());
        }
        Ok((server, texts))
    }

    pub(super) fn problem(&self, message: &str) -> Problem {
        Problem::new(format!("{}: {message}", self.path.display()))
    }

    pub(super) fn permit_error(&self, what: &str, permit: &str) -> String {
        format!(
            "a team's file may not {what}, unless gateway.yaml has `servers_dir.permit: {{ {}: [{permit}] }}`",
            self.name
        )
    }

    fn check_permits(&self, root: &Node<'_>) -> Result<(), Problem> {
        let at = |keys: &[&str]| {
            keys.iter().try_fold(root, |node, name| {
                let entry = node
                    .entries()
                    .ok()?
                    .iter()
                    .find(|(key, _)| key.text().is_ok_and(|key| key == *name));
                entry.map(|(_, value)| value)
            })
        };
        let audience_setting = ["audiences", "clients", "path"]
            .into_iter()
            .find_map(|name| at(&[name]));
        let proxy_setting = at(&["proxy"])
            .or(at(&["credential", "exchange", "proxy"]))
            .or(at(&["credential", "user_oauth", "proxy"]))
            .or(at(&["credential", "client_credentials", "proxy"]));
        let observe_mode =
            at(&["mode"]).filter(|mode| mode.text().is_ok_and(|mode| mode == "observe"));
        let guarded = [
            (
                observe_mode,
                "stop its rules from being enforced",
                "observe",
            ),
            // The team could leave the operator's proxy out, or send another server's tokens to its own.
            (proxy_setting, "choose its own proxy", "proxy"),
            (at(&["command"]), "start a command", "command"),
            (
                at(&["confine"]),
                "let its command read the gateway's files",
                "files",
            ),
            (
                audience_setting,
                "take tokens that were issued for another server",
                "audiences",
            ),
            (
                at(&["credential", "mint", "audience"]),
                "have tokens minted for another server",
                "audiences",
            ),
            // A token may name several audiences, and the team would choose where it goes.
            (
                at(&["credential", "exchange"]),
                "have its callers' own tokens sent out",
                "audiences",
            ),
        ];
        for (node, what, permit) in guarded {
            if let Some(node) = node
                && !self.permits.contains(&permit)
            {
                return Err(node.problem(self.permit_error(what, permit)));
            }
        }
        Ok(())
    }
}
