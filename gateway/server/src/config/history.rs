//! The names of labels and of sets of known values, which all servers share.

use std::sync::Arc;

use mcp_pep_policy::yaml::{Problem, Problems};
use mcp_pep_policy::{HistoryRead, Policy};
use mcp_pep_state::history::KnownSets;

use super::ServerConfig;

pub(super) fn gives(policy: &Policy, read: &HistoryRead) -> bool {
    if read.is_label {
        policy.labels().any(|label| label.name == read.name)
    } else {
        policy
            .known_sources()
            .any(|source| source.name == read.name)
    }
}

fn shadow_of(server: &ServerConfig) -> Option<&Policy> {
    server.backend.shadow.as_ref().map(|(policy, _)| policy)
}

/// The names that `server` reads and none of `servers` gives. A rule that reads one would never
/// hold. A shadow policy may also read what shadow policies give.
pub(super) fn unmet_reads<'a>(
    server: &'a ServerConfig,
    servers: &[&ServerConfig],
) -> Vec<&'a HistoryRead> {
    let is_given = |read: &HistoryRead| servers.iter().any(|other| gives(other.policy(), read));
    let is_given_in_shadow = |read: &HistoryRead| {
        let mut shadows = servers.iter().filter_map(|other| shadow_of(other));
        is_given(read) || shadows.any(|shadow| gives(shadow, read))
    };
    let live = server.policy().history_reads().iter();
    let shadow = shadow_of(server)
        .map_or(&[][..], Policy::history_reads)
        .iter();
    live.filter(|read| !is_given(read))
        .chain(shadow.filter(|read| !is_given_in_shadow(read)))
        .collect()
}

pub(super) fn check_reads(servers: &[Arc<ServerConfig>]) -> Result<(), Problems> {
    let servers: Vec<_> = servers.iter().map(Arc::as_ref).collect();
    let mut reported = Vec::<&Problem>::new();
    let mut problems = Problems::default();
    for read in servers
        .iter()
        .flat_map(|server| unmet_reads(server, &servers))
    {
        // Servers may share a file.
        if !reported.contains(&&read.problem) {
            reported.push(&read.problem);
            problems.attempt(|| Err::<(), _>(read.problem.clone()));
        }
    }
    problems.or(())
}

/// What narrows each set that the live policies add to. All of a set's sources must agree on that.
pub(super) fn known_sets(servers: &[Arc<ServerConfig>]) -> Result<KnownSets, Problem> {
    let mut sets = KnownSets::new();
    for server in servers {
        for source in server.policy().known_sources() {
            let per = sets
                .entry(source.name.clone())
                .or_insert_with(|| source.per.clone());
            if *per != source.per {
                let message = format!(
                    "the set `{}` has another `per` in `{}` than elsewhere",
                    source.name,
                    server.name()
                );
                return Err(Problem::new(message)
                    .hint("entries of one name add to one set, so their `per` must agree"));
            }
        }
    }
    Ok(sets)
}

/// What narrows each set that the shadow policies add to. A disagreement there harms no call.
pub(crate) fn shadow_known_sets(servers: &[Arc<ServerConfig>]) -> KnownSets {
    let shadows = servers.iter().filter_map(|server| shadow_of(server));
    let sources = shadows.flat_map(Policy::known_sources);
    sources
        .map(|source| (source.name.clone(), source.per.clone()))
        .collect()
}
