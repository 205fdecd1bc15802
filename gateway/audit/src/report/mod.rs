//! Summing up a trail: who used what, what was refused, and which rules nothing used.

mod line;
mod rule_usage;
mod sorted_counts;
mod tally;

use std::io;

use foldhash::HashMap;
use mcp_pep_policy::{Kind, Unused};

use line::{Line, Observed};
pub use rule_usage::RuleUsage;
use sorted_counts::SortedCounts;
pub use tally::Tally;

use crate::format::{FORMAT_VERSION, leading_type};
use crate::reader::{Period, Progress, TrailError, TrailReader};
use crate::record::Summary;

const DEFAULT_TABLE_BYTES: usize = 32 << 20;

/// What a report is about.
pub struct ReportSettings {
    pub period: Period,
    pub server: Option<String>,
    /// For each server's name, the rules to look for.
    pub rules: HashMap<String, RuleUsage>,
    /// About how much memory each of the two tables of counts takes, before it moves to files.
    pub table_bytes: usize,
}

/// One caller's calls of one target. A part that is unknown is empty.
#[derive(Debug)]
pub struct UsageKey<'a> {
    pub server: &'a str,
    pub issuer: &'a str,
    pub user: &'a str,
    pub agent: &'a str,
    /// This and `target` are empty for refusals that the trail counted without their tool.
    pub kind: &'a str,
    pub target: &'a str,
}

/// The refusals of one rule, for one reason. A part that is unknown is empty.
#[derive(Debug)]
pub struct RefusalKey<'a> {
    pub server: &'a str,
    pub reason: &'a str,
    pub rule: &'a str,
}

/// One row of a report. All rows of a kind come together, in this order.
#[derive(Debug)]
pub enum Row<'a> {
    Usage(UsageKey<'a>, &'a Tally),
    Refusals(RefusalKey<'a>, &'a Tally),
    /// A server's name, and an allow or a grant that allowed no call, although callers were refused
    /// for not meeting its conditions or scopes.
    Unmet(&'a str, &'a Unused),
    /// A server's name, and any other of its rules or grants that decided no call.
    Unused(&'a str, &'a Unused),
}

/// Exact counts, in memory that does not grow with the trail or with the number of its callers.
pub struct Report {
    settings: ReportSettings,
    usage: SortedCounts<6>,
    refusals: SortedCounts<3>,
    /// The number of lines that were not records.
    pub unreadable: u64,
}

impl Default for ReportSettings {
    fn default() -> Self {
        Self {
            period: Period::default(),
            server: None,
            rules: HashMap::default(),
            table_bytes: DEFAULT_TABLE_BYTES,
        }
    }
}

impl Report {
    pub fn read(
        trail: &TrailReader,
        settings: ReportSettings,
        progress: Progress<'_>,
    ) -> Result<Self, TrailError> {
        let mut report = Self {
            usage: SortedCounts::new(settings.table_bytes),
            refusals: SortedCounts::new(settings.table_bytes),
            settings,
            unreadable: 0,
        };
        trail.for_each_line(progress, |bytes, path| {
            // Half of a trail's lines are outcomes, and a report needs none.
            if leading_type(bytes) == Some(b"outcome") {
                return Ok(());
            }
            let mut line = Line::default();
            if line.read(bytes).is_err() {
                report.unreadable += 1;
                return Ok(());
            }
            if line.version > FORMAT_VERSION {
                return Err(TrailError::Format(path.into(), line.version));
            }
            report.add(&line, bytes).map_err(TrailError::TemporaryFile)
        })?;
        Ok(report)
    }

    /// Hands each row to `on_row`. The rows of a kind are grouped by server.
    pub fn for_each_row(
        self,
        mut on_row: impl FnMut(Row<'_>) -> io::Result<()>,
    ) -> Result<(), TrailError> {
        self.usage.for_each(|parts, tally| {
            let [server, issuer, user, agent, kind, target] = parts;
            let key = UsageKey {
                server,
                issuer,
                user,
                agent,
                kind,
                target,
            };
            on_row(Row::Usage(key, tally))
        })?;
        self.refusals.for_each(|[server, reason, rule], tally| {
            let key = RefusalKey {
                server,
                reason,
                rule,
            };
            on_row(Row::Refusals(key, tally))
        })?;
        let mut servers: Vec<_> = self.settings.rules.into_iter().collect();
        servers.sort_by(|(left, _), (right, _)| left.cmp(right));
        let mut unused_by_server = Vec::new();
        for (server, rules) in servers {
            let idle = rules.into_idle_rules();
            for unmet in &idle.unmet {
                on_row(Row::Unmet(&server, unmet))?;
            }
            unused_by_server.push((server, idle.unused));
        }
        for (server, unused) in &unused_by_server {
            for unused in unused {
                on_row(Row::Unused(server, unused))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, line: &Line<'_>, bytes: &[u8]) -> io::Result<()> {
        let server = self.settings.server.as_deref();
        if !self.settings.period.contains(&line.time)
            || server.is_some_and(|server| server != line.server)
        {
            return Ok(());
        }
        match &*line.record_type {
            "decision" => self.add_decision(line),
            "summary" => self.add_summary(line, &line::summary(bytes)),
            _ => Ok(()),
        }
    }

    fn add_decision(&mut self, line: &Line<'_>) -> io::Result<()> {
        let mut tally = Tally::at(&line.time);
        let observed = line.observed();
        if line.is_allowed() {
            tally.allowed = 1;
            let would_refuse = observed.as_ref().filter(|observed| observed.is_stopped());
            if let Some(Observed { decision, rule, .. }) = would_refuse {
                tally.would_refuse = 1;
                let refusal = Tally {
                    allowed: 0,
                    ..tally.clone()
                };
                self.refusals
                    .add([&line.server, decision, rule], &refusal)?;
            }
        } else {
            tally.refused = 1;
            self.refusals
                .add([&line.server, line.cause(), &line.rule], &tally)?;
        }
        self.mark_rules(line, observed.as_ref());
        match line.target() {
            Some((kind, name)) => self.add_usage(line, kind.noun(), name, &tally),
            None => Ok(()),
        }
    }

    fn add_summary(&mut self, line: &Line<'_>, summary: &Summary) -> io::Result<()> {
        let (kind, target) = match &summary.tool {
            Some(tool) => (Kind::Tool.noun(), tool.as_str()),
            None => ("", ""),
        };
        for (cause, count) in summary.refusals() {
            let mut tally = Tally::at(&line.time);
            tally.refused = *count;
            self.refusals
                .add([&line.server, cause, &line.rule], &tally)?;
            self.add_usage(line, kind, target, &tally)?;
        }
        self.mark_rules(line, None);
        Ok(())
    }

    /// A request without a valid token has no caller, and counts only as a refusal.
    fn add_usage(
        &mut self,
        line: &Line<'_>,
        kind: &str,
        target: &str,
        tally: &Tally,
    ) -> io::Result<()> {
        if line.user.is_empty() {
            return Ok(());
        }
        let key = [
            &*line.server,
            &line.issuer,
            &line.user,
            &line.agent,
            kind,
            target,
        ];
        self.usage.add(key, tally)
    }

    fn mark_rules(&mut self, line: &Line<'_>, observed: Option<&Observed<'_>>) {
        if let Some(rules) = self.settings.rules.get_mut(&*line.server) {
            rules.add(line, observed);
        }
    }
}
