//! `mcp-pep demo`: the real gateway, with synthetic servers and tokens, on free loopback ports.

mod client;
mod endpoint;
mod env;
mod pending;
mod report;
mod results;
mod walkthrough;

use std::io::Write;
use std::process::ExitCode;

use clap::Args;

use crate::output::{exit_code, note, stdout};
use crate::runtime::runtime;
use crate::signals::Signals;
use env::{DemoEnv, ENDPOINT_NAME};
use pending::PendingPayment;

#[derive(Args)]
pub(crate) struct Options {
    /// Exit after the example calls, instead of leaving the gateway running
    #[arg(long)]
    once: bool,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    runtime()?.block_on(async {
        let signals = Signals::listen()?;
        let (env, gateway) = DemoEnv::start().await?;
        let (failures, pending) = walkthrough::run(&env, options.once).await?;
        if options.once || failures > 0 {
            gateway.stop().await;
        } else {
            print_instructions(&env, &pending).await?;
            let _log = mcp_pep_server::init_serving_log()?;
            let agent = async {
                if let Err(error) = pending.retry_until_settled(&env).await {
                    note(&format!("the agent gave up: {error:#}"));
                }
                std::future::pending().await
            };
            tokio::select! {
                () = signals.serve_until_shutdown(gateway) => {}
                () = agent => {}
            }
        }
        Ok(exit_code(failures == 0))
    })
}

async fn print_instructions(env: &DemoEnv, pending: &PendingPayment) -> anyhow::Result<()> {
    let health = env.url("health");
    let finance = env.url("finance");
    let pid = std::process::id();
    let tutor = env
        .token(
            "tutor",
            "health",
            "patient/Patient.r patient/Patient.s patient/Observation.rs",
        )
        .await?;
    let payer_token = env
        .token("payments-agent", "finance", "payments:write")
        .await?;
    let all = env.url(ENDPOINT_NAME);
    let endpoint_token = env
        .token("tutor", ENDPOINT_NAME, "patient/Patient.r")
        .await?;
    let config = env.file("gateway.yaml");
    let policy = env.file("finance.yaml");
    let config = config.display();
    let policy = policy.display();
    let body = client::tool_call("issue_payment", &pending::payment(50.into()));
    let program = std::env::current_exe()?;
    let program = program.display();
    writeln!(
        stdout(),
        "
Still serving; Ctrl-C stops. Connect any MCP client with one of these bearer tokens:

  {health}
  export HEALTH_TOKEN={tutor}

  {finance}
  export FINANCE_TOKEN={payer_token}

  {all} has the tools of both, as health__NAME and finance__NAME
  export ALL_TOKEN={endpoint_token}

Pay a supplier:

  curl -s {finance} -H \"Authorization: Bearer $FINANCE_TOKEN\" -H 'Content-Type: application/json' \\
    -H 'MCP-Protocol-Version: {version}' -H 'Mcp-Method: tools/call' -H 'Mcp-Name: issue_payment' \\
    -d '{body}'

Edit {policy}, reload it, and pay again:

  kill -HUP {pid}

See what was recorded, as the auditor at {console} or with:

  {program} audit search --config {config}

The payment of {amount} is waiting for you. Open this, sign in as the finance manager, and decide:

  {link}

The injected payment waits in the same queue, with the call that brought the order.
",
        console = env.console_url(),
        amount = pending::AMOUNT,
        link = pending.link,
        version = client::VERSION
    )?;
    Ok(())
}
