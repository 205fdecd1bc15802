//! `mcp-pep check`: loads the configuration offline, and reports on it.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use mcp_pep_auth::keys::Keys;
use mcp_pep_policy::{Clause, Finding};
use mcp_pep_proxy::settings::MemberSettings;
use mcp_pep_server::Config;
use serde_json::json;

use super::findings::findings;
use crate::config_file::ConfigFile;
use crate::output::{counted, exit_code, note, stdout, table};

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    file: ConfigFile,
    /// Print who may do what; with pins, globs are expanded
    #[arg(long)]
    grants: bool,
    /// Print one JSON object for each server and endpoint, or with --grants for each grant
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
        print_grants(&mut out, &config, options.json)?;
    } else {
        print_servers(&mut out, &config, options.json)?;
        print_endpoints(&mut out, &config, options.json)?;
    }
    let errors = findings.iter().filter(|finding| finding.is_error).count();
    let warnings = findings.len() - errors;
    if errors > 0 {
        note(&counted(errors, "error"));
    } else if !options.json {
        write!(out, "ok: {} is valid", options.file.config.display())?;
        if warnings > 0 {
            write!(out, ", with {}", counted(warnings, "warning"))?;
        }
        writeln!(out)?;
    }
    Ok(exit_code(errors == 0))
}

fn print_servers(out: &mut impl Write, config: &Config, as_json: bool) -> io::Result<()> {
    let mut rows = Vec::new();
    for server in &config.servers {
        let url = server
            .own_path()
            .map(|path| format!("{}{path}", config.public_url()));
        let policy = server.policy();
        let rules = policy.rule_count();
        let limits = policy.rate_limits().len();
        let budgets = policy.budgets().len();
        let pinned = policy.pins().is_some();
        let is_observing = server.backend.is_observing();
        if as_json {
            let mut line = json!({ "server": server.name(), "url": url, "rules": rules, "rate_limits": limits, "budgets": budgets, "pinned": pinned });
            if is_observing && let Some(members) = line.as_object_mut() {
                members.insert("mode".to_owned(), "observe".into());
            }
            writeln!(out, "{line}")?;
        }
        let mode = if is_observing { "OBSERVING" } else { "" };
        let pins = match policy.pins() {
            Some(pins) if pins.next.is_some() => "two versions pinned",
            Some(_) => "pinned",
            None => "not pinned",
        };
        rows.push([
            server.name().to_owned(),
            url.unwrap_or_else(|| "no path".to_owned()),
            counted(rules, "rule"),
            counted(limits, "rate limit"),
            counted(budgets, "budget"),
            pins.to_owned(),
            mode.to_owned(),
        ]);
    }
    if as_json { Ok(()) } else { table(out, &rows) }
}

fn print_endpoints(out: &mut impl Write, config: &Config, as_json: bool) -> io::Result<()> {
    let mut rows = Vec::new();
    for aggregate in &config.endpoints {
        let name = &aggregate.endpoint.name;
        let url = format!("{}{}", config.public_url(), aggregate.endpoint.path);
        let members = aggregate.members.iter();
        if as_json {
            let members: Vec<_> = members
                .map(|member| json!({ "server": member.server, "prefix": member.prefix }))
                .collect();
            let line = json!({ "endpoint": name, "url": url, "members": members });
            writeln!(out, "{line}")?;
        } else {
            let members: Vec<_> = members.map(member_text).collect();
            let members = format!("endpoint of {}", members.join(", "));
            rows.push([name.clone(), url, members]);
        }
    }
    table(out, &rows)
}

fn member_text(member: &MemberSettings) -> String {
    let server = &member.server;
    match member.prefix.as_str() {
        "" => format!("{server} (no prefix)"),
        prefix if prefix == server => server.clone(),
        prefix => format!("{server} (as {prefix})"),
    }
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
            approvers,
        } in server.policy().clauses()
        {
            if as_json {
                let mut grant = json!({ "server": server.name(), kind.noun(): target, "effect": effect, "rule": rule, "scopes": scopes, "when": when });
                if let (Some(members), Some(approvers)) = (grant.as_object_mut(), approvers) {
                    members.insert("approvers".to_owned(), approvers.into());
                }
                writeln!(out, "{grant}")?;
            } else {
                let when = match approvers {
                    Some(approvers) if when.is_empty() => format!("(by {approvers})"),
                    Some(approvers) => format!("{when} (by {approvers})"),
                    None => when,
                };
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
