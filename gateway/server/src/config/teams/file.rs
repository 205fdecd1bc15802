//! One team's file, which reaches only what `gateway.yaml` permits it.

use std::path::Path;
use std::sync::Arc;

use mcp_pep_policy::yaml::{Node, Problem, Problems};

use crate::config::server::{self, SharedSettings};
use crate::config::team_context::{CachedTexts, TeamLoadContext};
use crate::config::{Files, ServerConfig, environment};

pub(super) const PERMITS: &[&str] = &[
    "command",
    "environment",
    "files",
    "audiences",
    "proxy",
    "observe",
];

pub(in crate::config) struct TeamFile<'a> {
    pub(in crate::config) name: &'a str,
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
        let (server, texts) = self.parse(files, cached_texts, |mut root, files| {
            root.rewrite_values(&environment::expand)?;
            self.check_permits(&root)?;
            server::read(self.name, &root, &root, shared_settings, files)
        })?;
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

    /// Hands the file to `read`, before its variables are expanded. Returns what `read` does, and
    /// the texts that were read.
    pub(in crate::config) fn parse<T>(
        &self,
        files: &mut Files,
        cached_texts: Option<Arc<CachedTexts>>,
        read: impl FnOnce(Node<'_>, &mut Files) -> Result<T, Problems>,
    ) -> Result<(T, CachedTexts), Problems> {
        let may_read_any_file = self.permits.contains(&"files");
        let team_context =
            TeamLoadContext::new(self.folder, self.name, may_read_any_file, cached_texts);
        team_context.check_access(self.path, |message| self.problem(&message))?;
        let (result, texts) = files.for_team(team_context, |files| {
            files.protected.add_secret(self.path);
            let source = files.source_at(self.path)?;
            let mut root = source.parse()?;
            if !self.permits.contains(&"environment") {
                root.rewrite_values(&|text| self.refuse_variable(text))?;
            }
            read(root, files)
        });
        Ok((result?, texts))
    }

    fn refuse_variable(&self, text: &str) -> Result<Option<String>, String> {
        if environment::has_variable(text) {
            return Err(self.permit_error("read the gateway's environment", "environment"));
        }
        Ok(None)
    }

    pub(in crate::config) fn name_is_taken(&self) -> Problem {
        self.problem(&format!("another server is named `{}`", self.name))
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

    pub(in crate::config) fn check_permits(&self, root: &Node<'_>) -> Result<(), Problem> {
        let at = |keys: &[&str]| value_at(root, keys);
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

/// Returns the value that `keys` lead to, one mapping after another.
fn value_at<'n, 's>(root: &'n Node<'s>, keys: &[&str]) -> Option<&'n Node<'s>> {
    let mut node = root;
    for name in keys {
        let mut entries = node.entries().ok()?.iter();
        let (_, value) = entries.find(|(key, _)| key.text().is_ok_and(|key| key == *name))?;
        node = value;
    }
    Some(node)
}
