use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use mcp_pep_auth::keys::Keys;
use mcp_pep_policy::yaml::{Problem, Source};
use mcp_pep_policy::{Clause, Finding, Policy};
use mcp_pep_server::Config;
use mcp_pep_wire::visible;
use serde_json::json;

use super::hints::UNUSABLE;
use crate::ConfigFile;
use crate::output::{counted, exit_code, note, stdout, table};

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    file: ConfigFile,
    /// Print who may do what; with pins, globs are expanded
    #[arg(long)]
    grants: bool,
    /// Print one JSON object for each server, or with --grants for each grant
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let config = super::load(&options.file.config)?;
    super::ensure_teams_loaded(&config, None)?;
    let keys_file = &config.storage().keys_file;
    // Whoever checks a policy may not be allowed to read the keys.
    if std::fs::File::open(keys_file).is_ok() {
        Keys::load(keys_file)?;
    }
    let findings = findings(&config)?;
    for Finding { is_error, problem } in &findings {
        note(&format!(
            "{}: {problem}\n",
            if *is_error { "error" } else { "warning" }
        ));
    }
    let mut out = stdout();
    if options.grants {
        print_grants(&mut out, &config, options.json)
    } else {
        print_servers(&mut out, &config, options.json)
    }?;
    let errors = findings.iter().filter(|finding| finding.is_error).count();
    let warnings = Some(findings.len() - errors)
        .filter(|count| *count > 0)
        .map(|count| format!(", with {}", counted(count, "warning")));
    match (errors, options.json) {
        (0, true) => {}
        (0, false) => writeln!(
            out,
            "ok: {} is valid{}",
            options.file.config.display(),
            warnings.unwrap_or_default()
        )?,
        _ => note(&counted(errors, "error")),
    }
    Ok(exit_code(errors == 0))
}

/// A file that several pinned servers share need not fit each of them, so only what holds for all is told.
fn findings(config: &Config) -> anyhow::Result<Vec<Finding>> {
    let mut reviews = Vec::new();
    for server in &config.servers {
        for sources in [&server.policy_sources, &server.shadow_sources] {
            let pins = server.policy().pins();
            reviews.push((
                sources,
                pins.is_some(),
                Policy::review(sources, pins.cloned())?,
            ));
        }
    }
    let mut reported = Vec::<Finding>::new();
    for Finding { is_error, problem } in reviews.iter().flat_map(|(.., findings)| findings) {
        let is_in = |sources: &[Source]| sources.iter().any(|source| problem.is_in(source));
        // Only pins show errors, so a server without them cannot clear one.
        let mut sharing = reviews
            .iter()
            .filter(|(sources, is_pinned, _)| (*is_pinned || !is_error) && is_in(sources));
        // A baseline is also written for servers that are yet to come.
        let is_error = *is_error && !is_in(&config.baseline);
        if sharing.all(|(.., findings)| findings.iter().any(|other| other.problem.is_at(problem)))
            && !reported
                .iter()
                .any(|other| other.problem.is_at(problem) && other.is_error == is_error)
        {
            reported.push(Finding {
                is_error,
                problem: problem.clone(),
            });
        }
    }
    for server in &config.servers {
        for (tool, cause) in server
            .policy()
            .pins()
            .into_iter()
            .flat_map(|pins| pins.unusable_tools())
        {
            let message = format!(
                "the tool `{tool}` of `{}` {UNUSABLE}: {cause}",
                server.name()
            );
            reported.push(Finding {
                is_error: false,
                problem: Problem::new(visible(&message)),
            });
        }
    }
    Ok(reported)
}

fn print_servers(out: &mut impl Write, config: &Config, as_json: bool) -> io::Result<()> {
    let mut rows = Vec::new();
    for server in &config.servers {
        let (url, policy) = (
            format!("{}{}", config.public_url(), server.endpoint.path),
            server.policy(),
        );
        let (rules, limits, budgets, pinned) = (
            policy.rule_count(),
            policy.rate_limits().len(),
            policy.budgets().len(),
            policy.pins().is_some(),
        );
        if as_json {
            writeln!(
                out,
                "{}",
                json!({ "server": server.name(), "url": url, "rules": rules, "rate_limits": limits, "budgets": budgets, "pinned": pinned })
            )?;
        }
        let pins = if pinned { "pinned" } else { "not pinned" }.to_owned();
        rows.push([
            server.name().to_owned(),
            url,
            counted(rules, "rule"),
            counted(limits, "rate limit"),
            counted(budgets, "budget"),
            pins,
        ]);
    }
    if as_json { Ok(()) } else { table(out, &rows) }
}

fn print_grants(out: &mut impl Write, config: &Config, as_json: bool) -> io::Result<()> {
    let mut rows =
        vec![["SERVER", "TARGET", "EFFECT", "RULE", "SCOPES", "WHEN"].map(str::to_owned)];
    for server in &config.servers {
        for Clause {
            kind,
            target,
            effect,
            rule,
            scopes,
            when,
        } in server.policy().clauses()
        {
            if as_json {
                writeln!(
                    out,
                    "{}",
                    json!({ "server": server.name(), kind.noun(): target, "effect": effect, "rule": rule, "scopes": scopes, "when": when })
                )?;
            } else {
                rows.push([
                    server.name().to_owned(),
                    format!("{} {target}", kind.noun()),
                    effect.to_owned(),
                    rule,
                    scopes.join(" "),
                    when,
                ]);
            }
        }
    }
    if as_json { Ok(()) } else { table(out, &rows) }
}
