//! The errors and warnings that `check` reports for a configuration that loads.

use mcp_pep_policy::pins::{Pin, Section};
use mcp_pep_policy::yaml::{Problem, Source};
use mcp_pep_policy::{Finding, Policy};
use mcp_pep_proxy::check_command;
use mcp_pep_proxy::settings::UpstreamConfig;
use mcp_pep_server::Config;
use mcp_pep_wire::visible;

use super::endpoint_findings::endpoint_findings;
use super::hints::title;

/// The findings in one server's live or shadow policy.
struct Review<'c> {
    sources: &'c [Source],
    is_pinned: bool,
    findings: Vec<Finding>,
}

pub(super) fn findings(config: &Config) -> anyhow::Result<Vec<Finding>> {
    let reviews = review_all(config)?;
    let mut reported = Vec::<Finding>::new();
    for finding in reviews.iter().flat_map(|review| &review.findings) {
        let problem = &finding.problem;
        // A baseline is also written for servers that are yet to come, so its errors are warnings.
        let is_error = finding.is_error && !is_in_any(problem, &config.baseline);
        let is_reported = reported
            .iter()
            .any(|other| other.problem.is_at(problem) && other.is_error == is_error);
        if !is_reported && holds_for_every_server(finding, &reviews) {
            reported.push(Finding {
                is_error,
                problem: problem.clone(),
            });
        }
    }
    reported.extend(observing_servers(config));
    reported.extend(commands_that_cannot_start(config));
    reported.extend(partly_checked_tools(config));
    reported.extend(withheld_definitions(config));
    reported.extend(users_who_cannot_approve(config));
    reported.extend(endpoint_findings(config));
    Ok(reported)
}

/// Makes a warning, with any invisible characters in `message` spelled out.
fn warning(message: &str) -> Finding {
    Finding {
        is_error: false,
        problem: Problem::new(visible(message)),
    }
}

fn observing_servers(config: &Config) -> Vec<Finding> {
    let servers = config.servers.iter();
    let observing = servers.filter(|server| server.backend.is_observing());
    observing
        .map(|server| Finding {
            is_error: false,
            problem: Problem::new(format!(
                "`{}` is in `mode: observe`, so its rules are NOT enforced",
                server.name()
            ))
            .hint("`mcp-pep learn` drafts a policy from what it has seen"),
        })
        .collect()
}

/// These are only warnings, since a configuration is often checked where its servers are not installed.
fn commands_that_cannot_start(config: &Config) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for server in &config.servers {
        if let UpstreamConfig::Stdio(command) = &server.backend.upstream
            && let Err(cause) = check_command(command)
        {
            let message = format!(
                "the server `{}` would be down on this machine. {cause}",
                server.name()
            );
            warnings.push(warning(&message));
        }
    }
    warnings
}

/// Warns where a call needs its own user's approval, and that user may be unknown to the console.
fn users_who_cannot_approve(config: &Config) -> Vec<Finding> {
    let mut warnings = Vec::new();
    let Some(approvers_issuer) = config.approvers_issuer() else {
        return warnings;
    };
    for server in &config.servers {
        let mut issuers = server.endpoint.issuers.iter();
        let Some(issuer) = issuers.find(|issuer| **issuer != approvers_issuer) else {
            continue;
        };
        let approvals = server.policy().approvals();
        for approval in approvals.filter(|rule| rule.only_self && !rule.in_client) {
            let message = format!(
                "the rule `{}` of `{}` needs the user's own approval, but users of {issuer} cannot sign in to the console",
                approval.rule,
                server.name()
            );
            warnings.push(warning(&message));
        }
    }
    warnings
}

fn review_all(config: &Config) -> anyhow::Result<Vec<Review<'_>>> {
    let mut reviews = Vec::new();
    for server in &config.servers {
        let pins = server.policy().pins();
        for sources in [&server.policy_sources, &server.shadow_sources] {
            reviews.push(Review {
                sources,
                is_pinned: pins.is_some(),
                findings: Policy::review(sources, pins.cloned())?,
            });
        }
    }
    Ok(reviews)
}

/// A file that several pinned servers share need not fit each of them, so a finding is reported
/// only if it holds for all of them.
fn holds_for_every_server(finding: &Finding, reviews: &[Review<'_>]) -> bool {
    let problem = &finding.problem;
    for review in reviews {
        // Only pins show errors, so a server without them cannot clear one.
        let can_clear = review.is_pinned || !finding.is_error;
        if can_clear
            && is_in_any(problem, review.sources)
            && !review
                .findings
                .iter()
                .any(|other| other.problem.is_at(problem))
        {
            return false;
        }
    }
    true
}

fn is_in_any(problem: &Problem, sources: &[Source]) -> bool {
    sources.iter().any(|source| problem.is_in(source))
}

fn partly_checked_tools(config: &Config) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for server in &config.servers {
        let Some(pins) = server.policy().pins() else {
            continue;
        };
        let name = server.name();
        for tool in pins.names(Section::Tools) {
            let pin = pins.get(Section::Tools, tool);
            let mut definitions = pin.into_iter().flat_map(Pin::definitions);
            let Some(first) = definitions.find_map(|it| it.skipped_parts().first()) else {
                continue;
            };
            let message = format!(
                "the schema of the tool `{tool}` of `{name}` is checked only in part: {first}"
            );
            warnings.push(warning(&message));
        }
    }
    warnings
}

fn withheld_definitions(config: &Config) -> Vec<Finding> {
    let mut warnings = Vec::new();
    for server in &config.servers {
        let Some(pins) = server.policy().pins() else {
            continue;
        };
        for (section, name) in &pins.withheld {
            let message = format!(
                "the {} of `{}` is withheld until `mcp-pep pin` approves it",
                title(*section, name),
                server.name()
            );
            warnings.push(Finding {
                is_error: false,
                problem: Problem::new(message),
            });
        }
    }
    warnings
}
