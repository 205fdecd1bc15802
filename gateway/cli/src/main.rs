//! The `mcp-pep` command.

mod audit;
mod authoring;
mod config_file;
mod demo;
mod keys;
mod output;
mod remote;
mod run;
mod runtime;
mod signals;
mod status;

use std::io;
use std::process::ExitCode;

use authoring::{add, check, client, explain, init, learn, pin, schema, test, token};
use clap::{CommandFactory, Parser, Subcommand};
use config_file::ConfigFile;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "Examples:
  mcp-pep demo
  mcp-pep check --config gateway.yaml && mcp-pep run --config gateway.yaml
  mcp-pep audit search --since 2h --decision deny";

/// A policy-enforcing reverse proxy for the Model Context Protocol.
#[derive(Parser)]
#[command(name = "mcp-pep", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start two demo servers, a token issuer and a gateway, and make example calls
    Demo(demo::Options),
    /// Inspect a server, and write a configuration, a cautious policy, a lock file and tests for it
    #[command(
        after_help = "Examples:\n  mcp-pep init --upstream http://127.0.0.1:3001/mcp\n  mcp-pep init --name files -- mcp-server-filesystem /srv/data"
    )]
    Init(init::Options),
    /// Add a server to an existing configuration, with its own policy, lock file and tests
    #[command(
        override_usage = "mcp-pep add [OPTIONS] <NAME> --upstream <URL>\n       mcp-pep add [OPTIONS] <NAME> -- <COMMAND>...",
        after_help = "Examples:\n  mcp-pep add tracker --upstream http://127.0.0.1:3002/mcp\n  mcp-pep add files -- mcp-server-filesystem /srv/data"
    )]
    Add(add::Options),
    /// Print the settings that connect an MCP client to the gateway
    #[command(after_help = "Example:\n  mcp-pep client claude-code > .mcp.json")]
    Client(client::Options),
    /// Run the gateway. SIGHUP reloads its files, and SIGTERM shuts it down gracefully
    Run(ConfigFile),
    /// Check the servers, issuers, store and audit trail, and exit with 1 if any has a fault
    Status(status::Options),
    /// Find errors in the configuration and the policies, without contacting any server
    Check(check::Options),
    /// Run each policy's test cases (NAME.test.yaml), without contacting any server
    Test(test::Options),
    /// Show the decision for one call, and why each rule does or does not match
    #[command(
        after_help = "Example:\n  mcp-pep explain --server finance --tool issue_payment --arg amount=250000 --scope payments:write"
    )]
    Explain(Box<explain::Options>),
    /// Draft a least-privilege policy and its tests from the calls recorded in `mode: observe`
    #[command(after_help = "Example:\n  mcp-pep learn --server finance --since 7d")]
    Learn(learn::Options),
    /// Review and approve changes to a server's tools, prompts and resource templates
    #[command(
        after_help = "To upgrade a server with no outage:\n  mcp-pep pin --next --upstream http://canary:8000/mcp   # then reload, and upgrade it\n  mcp-pep pin --promote                                  # or, after a rollback, --drop-next"
    )]
    Pin(pin::Options),
    /// Print a JSON Schema, for an editor's completion and validation
    #[command(after_help = "Example:\n  mcp-pep schema policy > schemas/policy.json")]
    Schema { kind: schema::FileKind },
    /// Sign a token with the development key
    #[command(
        after_help = "Example:\n  mcp-pep token --scope tools:read --role analyst --claim patient=p-001"
    )]
    Token(token::Options),
    /// Read and verify the audit trail
    #[command(subcommand)]
    Audit(audit::Command),
    /// List, approve and reject the calls that are waiting for approval
    Approvals(remote::approvals::Options),
    /// Show and reset budgets
    Budgets(remote::budgets::Options),
    /// Show and clear labels, which record what kinds of data a user's agents have read
    Labels(remote::labels::Options),
    /// Block an agent or a user. Without --agent or --user, list the blocks
    Block(remote::blocks::Options),
    /// Unblock an agent or a user
    Unblock(remote::blocks::Options),
    /// Resume service after the state store has lost its data
    Store(remote::store::Options),
    /// Manage the gateway's own keys
    #[command(subcommand)]
    Keys(keys::Command),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(mcp-pep completions bash)")]
    Completions { shell: clap_complete::Shell },
    #[command(name = mcp_pep_proxy::REAPER_COMMAND, hide = true)]
    Reap,
    #[command(name = mcp_pep_proxy::CONFINE_COMMAND, hide = true)]
    Confine,
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "mcp-pep", &mut script);
    io::Write::write_all(&mut io::stdout(), &script)?;
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let reads_trail = matches!(command, Command::Audit(_));
    match dispatch(command) {
        Ok(code) => code,
        Err(error) => report_error(&error, reads_trail),
    }
}

fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Demo(options) => demo::run(&options),
        Command::Run(file) => run::run(&file.config),
        Command::Check(options) => check::run(&options),
        Command::Init(options) => init::run(&options),
        Command::Add(options) => add::run(&options),
        Command::Client(options) => client::run(&options),
        Command::Status(options) => status::run(&options),
        Command::Test(options) => test::run(&options),
        Command::Explain(options) => explain::run(&options),
        Command::Learn(options) => learn::run(&options),
        Command::Pin(options) => pin::run(&options),
        Command::Schema { kind } => schema::run(kind),
        Command::Token(options) => token::run(&options),
        Command::Keys(command) => keys::run(&command),
        Command::Completions { shell } => completions(shell),
        Command::Reap => {
            mcp_pep_proxy::reap();
            Ok(ExitCode::SUCCESS)
        }
        Command::Confine => Err(anyhow::Error::from_boxed(mcp_pep_proxy::exec_confined())),
        Command::Store(options) => remote::store::run(&options),
        Command::Audit(command) => audit::run(command),
        Command::Approvals(options) => remote::approvals::run(&options),
        Command::Budgets(options) => remote::budgets::run(&options),
        Command::Labels(options) => remote::labels::run(&options),
        Command::Block(options) => remote::blocks::block(&options),
        Command::Unblock(options) => remote::blocks::unblock(&options),
    }
}

/// Prints the error and returns a failure, unless the reader of standard output has only left.
///
/// A command that has only printing left to do may stop when `| head` closes the pipe. A command
/// with a verdict writes to `output::stdout`, which never fails in that way. Only the trail's reader
/// wraps such an error: elsewhere a wrapped one comes from a socket or a child, and is a failure.
fn report_error(error: &anyhow::Error, reads_trail: bool) -> ExitCode {
    let cause = if reads_trail {
        error.root_cause()
    } else {
        error.as_ref()
    };
    if output::is_closed_pipe(cause) {
        return ExitCode::SUCCESS;
    }
    output::note(&format!("error: {error:#}"));
    ExitCode::FAILURE
}
