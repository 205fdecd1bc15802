//! `mcp-pep explain`: shows how each rule evaluates for one call.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::{ArgGroup, Args};
use jiff::Timestamp;
use mcp_pep_policy::{
    ConditionExplanation, Denial, Kind, RuleExplanation, SimulatedCall, SimulatedCaller, Verdict,
};
use mcp_pep_wire::json::quoted;
use mcp_pep_wire::visible;
use serde_json::json;

use super::{CallerOptions, parse_assignment};
use crate::config_file::ConfigFile;

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true))]
pub(crate) struct Options {
    #[command(flatten)]
    file: ConfigFile,
    /// Needed where there are several
    #[arg(long)]
    server: Option<String>,
    /// The tool to call
    #[arg(long, group = "target")]
    tool: Option<String>,
    /// The prompt to get
    #[arg(long, group = "target")]
    prompt: Option<String>,
    /// The resource to read
    #[arg(long, group = "target", value_name = "URI")]
    resource: Option<String>,
    /// The extension's method to call
    #[arg(long, group = "target")]
    method: Option<String>,
    /// All of the arguments, as a JSON object
    #[arg(long, value_name = "JSON", conflicts_with_all = ["arguments", "resource"])]
    args: Option<String>,
    /// One argument, as text or JSON; may be repeated
    #[arg(long = "arg", value_name = "NAME=VALUE", conflicts_with = "resource")]
    arguments: Vec<String>,
    /// When the call is made, such as 2027-01-08T22:30:00Z [default: now]
    #[arg(long)]
    time: Option<Timestamp>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    caller: CallerOptions,
    /// The token's issuer
    #[arg(long)]
    issuer: Option<String>,
    /// The name in the client's certificate
    #[arg(long)]
    workload: Option<String>,
}

impl Options {
    fn simulated_call(&self) -> anyhow::Result<SimulatedCall> {
        let mut targets =
            Kind::ALL
                .into_iter()
                .zip([&self.tool, &self.prompt, &self.resource, &self.method]);
        let (kind, name) = targets
            .find_map(|(kind, name)| Some((kind, name.as_deref()?)))
            .context("name what is called")?;
        let members: Vec<_> = self
            .arguments
            .iter()
            .map(|text| {
                parse_assignment(text).map(|(name, json)| format!("{}:{json}", quoted(&name)))
            })
            .collect::<Result<_, _>>()?;
        let arguments = self
            .args
            .clone()
            .unwrap_or_else(|| format!("{{{}}}", members.join(",")));
        let simulated_caller = SimulatedCaller {
            issuer: self.issuer.clone(),
            workload: self.workload.clone(),
            ..self.caller.simulated_caller()?
        };
        SimulatedCall::new(
            &simulated_caller,
            kind,
            name,
            &arguments,
            self.time.unwrap_or_else(Timestamp::now),
        )
        .map_err(anyhow::Error::msg)
    }
}

fn truth_name(holds: Option<bool>) -> &'static str {
    match holds {
        Some(true) => "true",
        Some(false) => "false",
        None => "unknown",
    }
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let config = super::load(&options.file.config)?;
    let policy = super::server(&config, options.server.as_deref())?.policy();
    let evaluated = options.simulated_call()?.run(policy, |selection, context| {
        let decision = selection.decide(context);
        (
            selection.explain(context),
            Verdict::of(&decision),
            decision.err(),
        )
    });
    let (rules, verdict, denial) = evaluated
        .unwrap_or_else(|denial| (Vec::new(), Verdict::of(&Err(denial.clone())), Some(denial)));
    let message = denial.as_ref().map(Denial::message);
    let mut out = io::stdout().lock();
    if options.json {
        let rules: Vec<_> = rules.iter().map(rule_json).collect();
        let explanation = json!({
            "decision": verdict.decision,
            "rule": verdict.rule,
            "message": message,
            "rules": rules,
        });
        writeln!(out, "{explanation}")?;
        return Ok(ExitCode::SUCCESS);
    }
    if rules.is_empty() {
        writeln!(out, "No rule is about this call.\n")?;
    }
    for rule in &rules {
        print(&mut out, rule)?;
    }
    match &verdict.rule {
        Some(rule) => writeln!(out, "decision: {}, by {rule}", verdict.decision)?,
        None => writeln!(out, "decision: {}", verdict.decision)?,
    }
    if let Some(message) = message {
        writeln!(out, "          {}", visible(&message))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn rule_json(rule: &RuleExplanation) -> serde_json::Value {
    let mut conditions = Vec::new();
    for condition in &rule.conditions {
        conditions.push(json!({
            "depth": condition.depth,
            "condition": condition.text,
            "is": truth_name(condition.holds),
            "because": condition.because,
        }));
    }
    json!({
        "name": rule.name,
        "effect": rule.effect,
        "is": truth_name(rule.holds),
        "scopes": rule.scopes,
        "has_scopes": rule.has_scopes,
        "conditions": conditions,
    })
}

fn print(out: &mut impl Write, rule: &RuleExplanation) -> io::Result<()> {
    writeln!(
        out,
        "{} {}: {}",
        rule.effect,
        rule.name,
        truth_name(rule.holds)
    )?;
    if !rule.scopes.is_empty() {
        writeln!(
            out,
            "  {:<8} scopes {}",
            if rule.has_scopes { "held" } else { "lacking" },
            rule.scopes.join(" ")
        )?;
    }
    for ConditionExplanation {
        depth,
        text,
        holds,
        because,
    } in &rule.conditions
    {
        let because = if because.is_empty() {
            String::new()
        } else {
            format!("   ({because})")
        };
        writeln!(
            out,
            "  {:<8} {}{}",
            truth_name(*holds),
            "  ".repeat(*depth),
            visible(&format!("{text}{because}"))
        )?;
    }
    writeln!(out)
}
