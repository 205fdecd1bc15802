use std::collections::{BTreeSet, HashSet};
use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use mcp_pep_policy::yaml::Source;
use mcp_pep_policy::{Case, Denial, Verdict};
use mcp_pep_server::ServerConfig;
use mcp_pep_wire::visible;
use serde_json::json;

use crate::ConfigFile;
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

struct Outcome {
    file: String,
    case: Case,
    verdict: Verdict,
    denial: Option<Denial>,
}

impl Outcome {
    fn failure(&self) -> Option<String> {
        let by = |rule: &Option<String>| {
            rule.as_ref()
                .map(|rule| format!(" by `{rule}`"))
                .unwrap_or_default()
        };
        let (case, verdict) = (&self.case, &self.verdict);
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

struct Suite<'c> {
    server: &'c str,
    outcomes: Vec<Outcome>,
    unreached: Vec<&'c str>,
}

/// The cases of `NAME.yaml` are in `NAME.test.yaml`. A policy written in the configuration has its server's name.
fn case_files(config: &Path, server: &ServerConfig) -> anyhow::Result<Vec<Source>> {
    let beside = |policy: &Source| match Path::new(&policy.name) {
        path if path == config => path.with_file_name(format!("{}.test.yaml", server.name())),
        path => path.with_extension("test.yaml"),
    };
    let read = |path: PathBuf| match std::fs::read_to_string(&path) {
        Ok(text) => Some(Ok(Source {
            name: path.display().to_string(),
            text,
        })),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => Some(Err(error).with_context(|| format!("cannot read {}", path.display()))),
    };
    server
        .policy_sources
        .iter()
        .map(beside)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(read)
        .collect()
}

fn run_suite<'c>(config: &Path, server: &'c ServerConfig) -> anyhow::Result<Suite<'c>> {
    let (mut outcomes, mut reached) = (Vec::new(), HashSet::new());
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

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let config = super::load(&options.file.config)?;
    let suites: Vec<_> = super::servers(&config, options.server.as_deref())?
        .into_iter()
        .map(|server| run_suite(&options.file.config, server))
        .collect::<Result<_, _>>()?;
    let outcomes = || suites.iter().flat_map(|suite| &suite.outcomes);
    anyhow::ensure!(
        outcomes().next().is_some(),
        "there are no cases; those of NAME.yaml go in NAME.test.yaml beside it"
    );
    let mut out = BufWriter::new(stdout());
    suites.iter().try_for_each(|suite| {
        if options.json {
            print_json(&mut out, suite)
        } else {
            print(&mut out, suite)
        }
    })?;
    let failed = outcomes()
        .filter(|outcome| outcome.failure().is_some())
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
    for (outcome, failure) in suite
        .outcomes
        .iter()
        .filter_map(|outcome| Some((outcome, outcome.failure()?)))
    {
        writeln!(
            out,
            "  FAILED {}:{}: {}\n    {failure}",
            outcome.file,
            outcome.case.line,
            visible(&outcome.case.name)
        )?;
    }
    if suite.unreached.is_empty() {
        Ok(())
    } else {
        writeln!(out, "  no case reached: {}", suite.unreached.join(", "))
    }
}

fn print_json(
    out: &mut impl Write,
    Suite {
        server,
        outcomes,
        unreached,
    }: &Suite<'_>,
) -> io::Result<()> {
    for outcome @ Outcome {
        file,
        case,
        verdict,
        ..
    } in outcomes
    {
        let line = json!({
            "server": server, "case": case.name, "file": file, "line": case.line, "passed": outcome.failure().is_none(),
            "expected": case.expect, "decision": verdict.decision, "rule": verdict.rule,
        });
        writeln!(out, "{line}")?;
    }
    unreached
        .iter()
        .try_for_each(|rule| writeln!(out, "{}", json!({ "server": server, "unreached": rule })))
}

fn junit(suites: &[Suite<'_>]) -> Result<String, std::fmt::Error> {
    let escaped = |text: &str| {
        visible(text)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&quot;")
    };
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    for Suite {
        server, outcomes, ..
    } in suites
    {
        let failures = outcomes.iter().filter_map(Outcome::failure).count();
        writeln!(
            xml,
            r#"  <testsuite name="{server}" tests="{}" failures="{failures}">"#,
            outcomes.len()
        )?;
        for outcome in outcomes {
            let (name, file, line) = (
                escaped(&outcome.case.name),
                escaped(&outcome.file),
                outcome.case.line,
            );
            let failure = outcome
                .failure()
                .map(|text| format!(r#"<failure message="{}"/>"#, escaped(&text)))
                .unwrap_or_default();
            writeln!(
                xml,
                r#"    <testcase classname="{server}" name="{name}" file="{file}" line="{line}">{failure}</testcase>"#
            )?;
        }
        xml.push_str("  </testsuite>\n");
    }
    Ok(xml + "</testsuites>\n")
}
