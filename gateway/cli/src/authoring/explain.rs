//! `mcp-pep explain`: shows how each rule evaluates for one call.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::{ArgGroup, Args};
use jiff::Timestamp;
use mcp_pep_policy::{AssumedAnswer, Kind, SimulatedCall, SimulatedCaller, Simulation};
use mcp_pep_server::Config;
use mcp_pep_wire::json::quoted;
use mcp_pep_wire::visible;

use super::caller::as_json;
use super::explanation::{explanation_json, print_outcome, print_rule};
use super::{CallerOptions, assume_history, authorizers, parse_assignment};
use crate::config_file::ConfigFile;

#[derive(Args)]
#[command(group = ArgGroup::new("target").required(true))]
pub(crate) struct Options {
    #[command(flatten)]
    file: ConfigFile,
    /// The server to call; required if there are several
    #[arg(long)]
    server: Option<String>,
    /// Call this endpoint instead of a server. Use the tool and prompt names that the endpoint lists
    #[arg(long, conflicts_with = "server")]
    endpoint: Option<String>,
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
    /// A label that the caller has; may be repeated
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<String>,
    /// A known value, as text or JSON; may be repeated
    #[arg(long, value_name = "SET=VALUE")]
    known: Vec<String>,
    /// What an authorizer answers: allow, deny, deny_result or unavailable; may be repeated
    #[arg(long = "authorizer", value_name = "NAME=ANSWER", value_parser = authorizers::parse_answer)]
    answers: Vec<AssumedAnswer>,
    /// What the server answers, as JSON or text; `@FILE` reads it from a file
    #[arg(long, value_name = "RESULT")]
    result: Option<String>,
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
        let targets = [
            (Kind::Tool, &self.tool),
            (Kind::Prompt, &self.prompt),
            (Kind::Resource, &self.resource),
            (Kind::Method, &self.method),
        ];
        let (kind, name) = targets
            .into_iter()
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

    /// The server's answer as JSON, in which a text is a string.
    fn result_json(&self) -> anyhow::Result<Option<String>> {
        let Some(result) = &self.result else {
            return Ok(None);
        };
        let text = match result.strip_prefix('@') {
            Some(path) => {
                std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?
            }
            None => result.clone(),
        };
        Ok(Some(as_json(text.trim_start_matches('\u{feff}').trim())))
    }
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let config = Config::load(&options.file.config)?;
    let mut call = options.simulated_call()?;
    let route = match &options.endpoint {
        Some(name) => {
            super::ensure_teams_loaded(&config.teams.broken, None)?;
            super::endpoint(&super::endpoints(&config), name)?.route(&mut call)
        }
        None => Ok(super::server(&config, options.server.as_deref())?.as_ref()),
    };
    let server = route.as_ref().ok().map(|server| server.name());
    call.answers.clone_from(&options.answers);
    authorizers::check_names(&config, &call)?;
    let known = options.known.iter().map(|text| parse_assignment(text));
    let known: Vec<_> = known.collect::<Result<_, _>>()?;
    let mut simulation = Simulation::default();
    assume_history(&config, &mut simulation, &call, &options.labels, &known)?;
    let simulated = match route {
        Ok(server) => simulation.run(server.policy(), &call, options.result_json()?.as_deref()),
        Err(denial) => simulation.refuse(&call, denial),
    };

    let mut out = io::stdout().lock();
    if options.json {
        let own_name = server.map(|_| call.name());
        writeln!(out, "{}", explanation_json(server, own_name, &simulated))?;
        return Ok(ExitCode::SUCCESS);
    }
    if let (Some(_), Some(server)) = (&options.endpoint, server) {
        let noun = call.kind().noun();
        let name = visible(call.name());
        writeln!(
            out,
            "This leads to the {noun} {name} of the server {server}.\n"
        )?;
    }
    if server.is_none() {
        writeln!(out, "This leads to no single member of the endpoint.\n")?;
    } else if simulated.rules.is_empty() {
        writeln!(out, "No rule is about this call.\n")?;
    }
    for rule in &simulated.rules {
        print_rule(&mut out, rule)?;
    }
    print_outcome(&mut out, &simulated)?;
    Ok(ExitCode::SUCCESS)
}
