//! `mcp-pep learn`: drafts a policy and its cases from the trail of a server in `mode: observe`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use mcp_pep_audit::record::{Decision, Mode, Record, ServerFields, Verdict, key_of};
use mcp_pep_policy::learn::{DraftSettings, Grouping, Learner, TooLarge};
use mcp_pep_server::{Config, ServerConfig};
use mcp_pep_wire::visible;

use super::created_files::{CreatedFiles, PUBLIC_MODE};
use crate::audit::{Location, PeriodOptions, Progress, ensure_all_read};
use crate::output::{counted, note, table};

/// The most names that are shown of the calls that were left out for one reason.
const MAX_EXAMPLES: usize = 5;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    period: PeriodOptions,
    /// The server to learn from; needed only if several are observing
    #[arg(long)]
    server: Option<String>,
    /// Whether to write rules for each role or for each agent
    #[arg(long, value_enum, default_value_t = By::Role)]
    by: By,
    /// Use only this role, and ignore callers' other roles; may be repeated
    #[arg(long = "role", value_name = "ROLE")]
    roles: Vec<String>,
    /// Where to write the policy. Default: NAME.learned.yaml, beside the configuration
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum By {
    Role,
    Agent,
}

/// The draft so far, and what there is to say of the calls that went into it.
struct Learning {
    learner: Learner,
    calls: usize,
    /// The learned calls that the server's present rules would have refused or held.
    stopped_by_rules: usize,
    /// For each reason, how many calls were left out, and the first few of their names.
    left_out: BTreeMap<String, (usize, Vec<String>)>,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let config_path = &options.location.file.config;
    let config = Config::load(config_path)?;
    let server = chosen_server(&config, options.server.as_deref())?;
    let policy_path = match &options.out {
        Some(path) => path.clone(),
        None => config_path.with_file_name(format!("{}.learned.yaml", server.name())),
    };
    let cases_path = policy_path.with_extension("test.yaml");
    for path in [&policy_path, &cases_path] {
        let shown = path.display();
        anyhow::ensure!(
            !path.exists(),
            "{shown} is already there; remove it, or name another file with --out"
        );
    }

    let learning = read_trail(options, server, settings(options, &config, server)?)?;
    learning.note_left_out();
    anyhow::ensure!(
        !learning.learner.is_empty(),
        "the trail has no call of `{}` to learn from; it needs calls that were made in `mode: observe`",
        server.name()
    );
    let draft = learning.learner.finish()?;
    let mut created = CreatedFiles::default();
    let rules = counted(draft.rule_count, "rule");
    let purpose = format!("{rules}, from {}", counted(learning.calls, "call"));
    created.create(policy_path.clone(), &draft.policy, PUBLIC_MODE, &purpose)?;
    let purpose = counted(draft.case_count, "case");
    created.create(cases_path, &draft.cases, PUBLIC_MODE, &purpose)?;

    let mut out = io::stdout().lock();
    table(&mut out, &created.keep())?;
    if learning.stopped_by_rules > 0 {
        let calls = counted(learning.stopped_by_rules, "call");
        writeln!(
            out,
            "\nIt allows {calls} that a rule of yours would have refused or held; `mcp-pep audit report` names the rules."
        )?;
    }
    print_next_steps(&mut out, &policy_path, server.name())?;
    Ok(ExitCode::SUCCESS)
}

/// The server of that name, or else the only one that observes, or else the only one.
fn chosen_server<'c>(config: &'c Config, name: Option<&str>) -> anyhow::Result<&'c ServerConfig> {
    let servers = config.servers.iter();
    let mut observing = servers.filter(|server| server.backend.is_observing());
    match (name, observing.next(), observing.next()) {
        (None, Some(only), None) => Ok(only),
        _ => Ok(super::server(config, name)?),
    }
}

fn settings(
    options: &Options,
    config: &Config,
    server: &ServerConfig,
) -> anyhow::Result<DraftSettings> {
    let grouping = match options.by {
        By::Role => Grouping::Roles(options.roles.clone()),
        By::Agent if options.roles.is_empty() => Grouping::Agent,
        By::Agent => anyhow::bail!("--role has no meaning with --by agent"),
    };
    Ok(DraftSettings {
        grouping,
        names_issuer: server.endpoint.issuers.len() > 1,
        baseline: config.baseline.clone(),
        pins: server.policy().pins().cloned(),
    })
}

fn read_trail(
    options: &Options,
    server: &ServerConfig,
    settings: DraftSettings,
) -> anyhow::Result<Learning> {
    let mut filter = options.period.filter();
    filter.require(&[key_of!(ServerFields, mode)], Mode::Observe.name());
    filter.require(&[key_of!(ServerFields, server)], server.name());
    filter.require(&[key_of!(Decision, decision)], Verdict::Allow.name());
    let mut learning = Learning {
        learner: Learner::new(settings),
        calls: 0,
        stopped_by_rules: 0,
        left_out: BTreeMap::new(),
    };
    let trail = options.location.trail()?;
    let mut progress = Progress::new(&trail);
    let mut added = Ok(());
    let unreadable = trail.search(&filter, &mut |bytes| progress.advance(bytes), |record| {
        if let Some(Record::Decision(decision)) = record.typed() {
            added = learning.add(&decision);
        }
        Ok(added.is_ok())
    })?;
    if let Err(error) = added {
        anyhow::bail!("{error}; choose the roles with --role, or try another --by or --since");
    }
    ensure_all_read(unreadable)?;
    Ok(learning)
}

impl Learning {
    fn add(&mut self, decision: &Decision) -> Result<(), TooLarge> {
        let Some(observed) = &decision.observed else {
            return Ok(());
        };
        let mut is_learned = true;
        for call in decision.seen_calls() {
            let left_out = match call {
                Ok(call) => self.learner.add(&call)?.map(|why| (why, call.target)),
                Err(left_out) => Some(left_out),
            };
            if let Some((why, name)) = left_out {
                self.leave_out(why.to_string(), name);
                is_learned = false;
            }
        }
        if is_learned {
            self.calls += 1;
            let is_stopped = observed.decision != Verdict::Allow.name() && observed.rule.is_some();
            if is_stopped {
                self.stopped_by_rules += 1;
            }
        }
        Ok(())
    }

    fn leave_out(&mut self, why: String, name: &str) {
        let (count, examples) = self.left_out.entry(why).or_default();
        *count += 1;
        let example = format!("`{}`", visible(name));
        if examples.len() < MAX_EXAMPLES && !examples.contains(&example) {
            examples.push(example);
        }
    }

    fn note_left_out(&self) {
        for (why, (count, examples)) in &self.left_out {
            let calls = counted(*count, "call");
            let examples = examples.join(", ");
            note(&format!(
                "warning: left out {calls}, since {why}: {examples}"
            ));
        }
    }
}

fn print_next_steps(out: &mut impl Write, policy: &Path, server: &str) -> io::Result<()> {
    let policy = policy.display();
    writeln!(
        out,
        "
Next:
  1. Read {policy}, and remove what should not be allowed.
  2. Add it to the list under `policy:` of `{server}`, and remove the allows that it replaces.
  3. Run `mcp-pep check` and `mcp-pep test`.
  4. Remove `mode: observe`."
    )
}
