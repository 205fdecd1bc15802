//! Finding and running one server's policy tests.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::Path;

use anyhow::Context;
use mcp_pep_policy::yaml::Source;
use mcp_pep_policy::{Case, Denial, Verdict};
use mcp_pep_server::ServerConfig;
use mcp_pep_wire::visible;

pub(super) struct Outcome {
    pub(super) file: String,
    pub(super) case: Case,
    pub(super) verdict: Verdict,
    denial: Option<Denial>,
}

impl Outcome {
    pub(super) fn failure(&self) -> Option<String> {
        let by = |rule: &Option<String>| {
            rule.as_ref()
                .map(|rule| format!(" by `{rule}`"))
                .unwrap_or_default()
        };
        let case = &self.case;
        let verdict = &self.verdict;
        (!case.is_met_by(verdict)).then(|| {
            let why = self
                .denial
                .as_ref()
                .map(|denial| format!(": {}", visible(&denial.message())));
            format!(
                "expected {}{}, got {}{}{}",
                case.expect,
                by(&case.rule),
                verdict.decision,
                by(&verdict.rule),
                why.unwrap_or_default()
            )
        })
    }
}

pub(super) struct Suite<'c> {
    pub(super) server: &'c str,
    pub(super) outcomes: Vec<Outcome>,
    pub(super) unreached: Vec<&'c str>,
}

/// The cases of `NAME.yaml` are in `NAME.test.yaml`. A policy that is written in the configuration
/// has its server's name.
fn case_files(config: &Path, server: &ServerConfig) -> anyhow::Result<Vec<Source>> {
    let beside = |policy: &Source| match Path::new(&policy.name) {
        path if path == config => path.with_file_name(format!("{}.test.yaml", server.name())),
        path => path.with_extension("test.yaml"),
    };
    let paths: BTreeSet<_> = server.policy_sources.iter().map(beside).collect();
    let mut sources = Vec::new();
    for path in paths {
        let name = path.display().to_string();
        match std::fs::read_to_string(&path) {
            Ok(text) => sources.push(Source { name, text }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error).context(format!("cannot read {name}")),
        }
    }
    Ok(sources)
}

pub(super) fn run_suite<'c>(config: &Path, server: &'c ServerConfig) -> anyhow::Result<Suite<'c>> {
    let mut outcomes = Vec::new();
    let mut reached = HashSet::new();
    for source in case_files(config, server)? {
        for case in Case::read_all(&source)? {
            let evaluated = case.trial.run(server.policy(), |selection, context| {
                reached.extend(selection.reached(context).map(str::to_owned));
                let decision = selection.decide(context);
                (Verdict::of(&decision), decision.err())
            });
            let (verdict, denial) = evaluated
                .unwrap_or_else(|denial| (Verdict::of(&Err(denial.clone())), Some(denial)));
            outcomes.push(Outcome {
                file: source.name.clone(),
                case,
                verdict,
                denial,
            });
        }
    }
    Ok(Suite {
        server: server.name(),
        outcomes,
        unreached: server
            .policy()
            .rule_names()
            .filter(|rule| !reached.contains(*rule))
            .collect(),
    })
}
