//! Finding and running the servers' policy tests.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use mcp_pep_policy::yaml::Source;
use mcp_pep_policy::{Case, Simulation, Verdict};
use mcp_pep_server::{Config, ServerConfig};
use mcp_pep_wire::visible;

use super::Endpoint;

/// How one case went. Of a sequence, this tells of the first call that failed, or else of the last.
pub(super) struct Outcome {
    pub(super) file: String,
    pub(super) name: String,
    pub(super) line: usize,
    pub(super) expect: &'static str,
    pub(super) verdict: Verdict,
    pub(super) failure: Option<String>,
}

pub(super) struct Suite<'c> {
    pub(super) server: &'c str,
    pub(super) outcomes: Vec<Outcome>,
    pub(super) unreached: Vec<&'c str>,
}

/// The rules that some case has reached, by the name of their server.
type Reached = HashMap<String, HashSet<String>>;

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

/// Runs a case's calls until one fails, and adds the names that they reach to `reached`.
fn run_case(
    config: &Config,
    endpoints: &[Endpoint<'_>],
    server: &ServerConfig,
    file: &str,
    case: Case,
    reached: &mut Reached,
) -> anyhow::Result<Option<Outcome>> {
    let mut simulation = Simulation::default();
    let mut outcome = None;
    for mut call in case.calls {
        let place = || format!("{file}:{}", call.line);
        let route = match (&call.endpoint, &call.server) {
            (Some(name), _) => {
                let endpoint = super::endpoint(endpoints, name).with_context(place)?;
                endpoint.route(&mut call.request)
            }
            (None, Some(name)) => Ok(super::server(config, Some(name))
                .with_context(place)?
                .as_ref()),
            (None, None) => Ok(server),
        };
        let called_name = route.as_ref().ok().map(|called| called.name().to_owned());
        super::assume_history(
            config,
            &mut simulation,
            &call.request,
            &call.labels,
            &call.known,
        )
        .with_context(place)?;
        super::authorizers::check_names(config, &call.request).with_context(place)?;
        let simulated = match route {
            Ok(called) => simulation.run(called.policy(), &call.request, call.result.as_deref()),
            Err(denial) => simulation.refuse(&call.request, denial),
        };
        let failure = call
            .failure(&simulated)
            .map(|failure| visible(&failure).into_owned());
        let has_failed = failure.is_some();
        if let Some(name) = called_name {
            reached.entry(name).or_default().extend(simulated.reached);
        }
        outcome = Some(Outcome {
            file: file.to_owned(),
            name: case.name.clone(),
            line: call.line,
            expect: call.expect,
            verdict: simulated.verdict,
            failure,
        });
        if has_failed {
            break;
        }
    }
    Ok(outcome)
}

/// Runs each server's cases. A case may call another server, and then counts towards the coverage
/// of that server's rules.
pub(super) fn run_suites<'c>(
    config: &Config,
    endpoints: &[Endpoint<'_>],
    path: &Path,
    servers: Vec<&'c Arc<ServerConfig>>,
) -> anyhow::Result<Vec<Suite<'c>>> {
    let mut reached = Reached::new();
    let mut results = Vec::new();
    for server in servers {
        let mut outcomes = Vec::new();
        for source in case_files(path, server)? {
            for case in Case::read_all(&source)? {
                let outcome =
                    run_case(config, endpoints, server, &source.name, case, &mut reached)?;
                outcomes.extend(outcome);
            }
        }
        results.push((server, outcomes));
    }
    let mut suites = Vec::new();
    for (server, outcomes) in results {
        let reached = reached.remove(server.name()).unwrap_or_default();
        suites.push(Suite {
            server: server.name(),
            outcomes,
            unreached: server
                .policy()
                .rule_names()
                .filter(|rule| !reached.contains(*rule))
                .collect(),
        });
    }
    Ok(suites)
}
