//! `mcp-pep check`: loads the configuration offline, and reports on it.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use mcp_pep_auth::keys::Keys;
use mcp_pep_policy::{Clause, Finding};
use mcp_pep_proxy::settings::{AggregateSettings, MemberSettings};
use mcp_pep_server::{Config, ServerConfig};
use serde_json::json;

use super::findings::findings;
use crate::config_file::ConfigFile;
use crate::output::{column_widths, counted, exit_code, note, stdout, table, table_with_widths};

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
    let config = Config::load(&options.file.config)?;
    super::ensure_teams_loaded(&config.teams.broken, None)?;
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
    } else if options.json {
        print_overview_json(&mut out, &config)?;
    } else {
        print_overview(&mut out, &config)?;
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

/// Prints a row for each server and then for each endpoint.
fn print_overview(out: &mut impl Write, config: &Config) -> io::Result<()> {
    let servers: Vec<_> = config
        .servers
        .iter()
        .map(|server| server_row(config, server))
        .collect();
    let endpoints: Vec<_> = config
        .endpoints
        .iter()
        .map(|endpoint| endpoint_row(config, endpoint))
        .collect();
    // Both kinds of row start with a name and a URL. An endpoint's last cell spans the other columns.
    let mut widths = column_widths(&servers);
    let [name_width, url_width, _] = column_widths(&endpoints);
    for (width, needed) in widths.iter_mut().zip([name_width, url_width]) {
        *width = needed.max(*width);
    }
    table_with_widths(out, &widths, &servers)?;
    table_with_widths(out, &widths, &endpoints)
}

fn server_row(config: &Config, server: &ServerConfig) -> [String; 7] {
    let policy = server.policy();
    let mode = if server.backend.is_observing() {
        "OBSERVING"
    } else {
        ""
    };
    let pins = match policy.pins() {
        Some(pins) if pins.next.is_some() => "two versions pinned",
        Some(_) => "pinned",
        None => "not pinned",
    };
    [
        server.name().to_owned(),
        server_url(config, server).unwrap_or_else(|| "no path".to_owned()),
        counted(policy.rule_count(), "rule"),
        counted(policy.rate_limits().len(), "rate limit"),
        counted(policy.budgets().len(), "budget"),
        pins.to_owned(),
        mode.to_owned(),
    ]
}

fn endpoint_row(config: &Config, aggregate: &AggregateSettings) -> [String; 3] {
    let members: Vec<_> = aggregate.members.iter().map(member_text).collect();
    [
        aggregate.endpoint.name.clone(),
        url_of(config, &aggregate.endpoint.path),
        format!("endpoint of {}", members.join(", ")),
    ]
}

fn print_overview_json(out: &mut impl Write, config: &Config) -> io::Result<()> {
    for server in &config.servers {
        let policy = server.policy();
        let mut line = json!({
            "server": server.name(),
            "url": server_url(config, server),
            "rules": policy.rule_count(),
            "rate_limits": policy.rate_limits().len(),
            "budgets": policy.budgets().len(),
            "pinned": policy.pins().is_some(),
        });
        if server.backend.is_observing()
            && let Some(members) = line.as_object_mut()
        {
            members.insert("mode".to_owned(), "observe".into());
        }
        writeln!(out, "{line}")?;
    }
    for AggregateSettings {
        endpoint, members, ..
    } in &config.endpoints
    {
        let member_json =
            |member: &MemberSettings| json!({ "server": member.server, "prefix": member.prefix });
        let members: Vec<_> = members.iter().map(member_json).collect();
        let url = url_of(config, &endpoint.path);
        let line = json!({ "endpoint": endpoint.name, "url": url, "members": members });
        writeln!(out, "{line}")?;
    }
    Ok(())
}

fn server_url(config: &Config, server: &ServerConfig) -> Option<String> {
    server.own_path().map(|path| url_of(config, path))
}

fn url_of(config: &Config, path: &str) -> String {
    format!("{}{path}", config.public_url())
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
