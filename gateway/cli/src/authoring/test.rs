//! `mcp-pep test`: runs each policy's cases, and prints the results.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use mcp_pep_server::Config;
use mcp_pep_wire::visible;
use serde_json::json;

use super::junit::junit;
use super::suite::{Suite, run_suites};
use crate::config_file::ConfigFile;
use crate::output::{counted, exit_code, stdout};

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    file: ConfigFile,
    /// Only this server's cases
    #[arg(long)]
    server: Option<String>,
    /// Also write the results here, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print one JSON object for each case
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let config = Config::load(&options.file.config)?;
    let endpoints = super::endpoints(&config);
    let servers = super::servers(&config, options.server.as_deref())?;
    let suites = run_suites(&config, &endpoints, &options.file.config, servers)?;
    let outcomes = || suites.iter().flat_map(|suite| &suite.outcomes);
    anyhow::ensure!(
        outcomes().next().is_some(),
        "there are no cases; those of NAME.yaml go in NAME.test.yaml beside it"
    );
    let mut out = BufWriter::new(stdout());
    for suite in &suites {
        if options.json {
            print_json(&mut out, suite)?;
        } else {
            print(&mut out, suite)?;
        }
    }
    let failed = outcomes()
        .filter(|outcome| outcome.failure.is_some())
        .count();
    if !options.json {
        writeln!(
            out,
            "\n{} passed, {failed} failed",
            outcomes().count() - failed
        )?;
    }
    out.flush()?;
    if let Some(path) = &options.junit {
        std::fs::write(path, junit(&suites)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(exit_code(failed == 0))
}

fn print(out: &mut impl Write, suite: &Suite<'_>) -> io::Result<()> {
    writeln!(
        out,
        "{}: {}",
        suite.server,
        counted(suite.outcomes.len(), "case")
    )?;
    for outcome in &suite.outcomes {
        let Some(failure) = outcome.failure.as_ref() else {
            continue;
        };
        writeln!(
            out,
            "  FAILED {}:{}: {}\n    {failure}",
            outcome.file,
            outcome.line,
            visible(&outcome.name)
        )?;
    }
    if suite.unreached.is_empty() {
        Ok(())
    } else {
        writeln!(out, "  no case reached: {}", suite.unreached.join(", "))
    }
}

fn print_json(out: &mut impl Write, suite: &Suite<'_>) -> io::Result<()> {
    for outcome in &suite.outcomes {
        let line = json!({
            "server": suite.server,
            "case": outcome.name,
            "file": outcome.file,
            "line": outcome.line,
            "passed": outcome.failure.is_none(),
            "expected": outcome.expect,
            "decision": outcome.verdict.decision,
            "rule": outcome.verdict.rule,
        });
        writeln!(out, "{line}")?;
    }
    for rule in &suite.unreached {
        let line = json!({ "server": suite.server, "unreached": rule });
        writeln!(out, "{line}")?;
    }
    Ok(())
}
