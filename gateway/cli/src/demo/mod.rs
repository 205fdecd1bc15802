//! `mcp-pep demo`: the real gateway, with synthetic servers and tokens, on free loopback ports.

mod client;
mod held;
mod stage;
mod tour;

use std::io::Write;
use std::process::ExitCode;

use clap::Args;

use crate::output::{exit_code, note, stdout};
use crate::run::{Signals, runtime};
use held::HeldPayment;
use stage::Stage;

#[derive(Args)]
pub(crate) struct Options {
    /// Exit after the walk-through, instead of serving on
    #[arg(long)]
    once: bool,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    runtime()?.block_on(async {
        let signals = Signals::listen()?;
        let (stage, gateway) = Stage::start().await?;
        let (surprises, held) = tour::walk(&stage, options.once).await?;
        if options.once || surprises > 0 {
            gateway.stop().await;
        } else {
            invite(&stage, &held).await?;
            let _log = mcp_pep_server::init_serving_log()?;
            let agent = async {
                if let Err(error) = held.repeat_until_settled(&stage).await {
                    note(&format!("the agent gave up: {error:#}"));
                }
                std::future::pending().await
            };
            tokio::select! {
                () = signals.obey(gateway) => {}
                () = agent => {}
            }
        }
        Ok(exit_code(surprises == 0))
    })
}

async fn invite(stage: &Stage, held: &HeldPayment) -> anyhow::Result<()> {
    let (health, finance, pid) = (
        stage.url("health"),
        stage.url("finance"),
        std::process::id(),
    );
    let tutor = stage
        .token(
            "tutor",
            "health",
            "patient/Patient.r patient/Observation.rs",
        )
        .await?;
    let payer = stage
        .token("payments-agent", "finance", "payments:write")
        .await?;
    let (config, policy) = (stage.file("gateway.yaml"), stage.file("finance.yaml"));
    let (config, policy, body) = (
        config.display(),
        policy.display(),
        client::tool_call("issue_payment", &tour::payment(50.into())),
    );
    let program = std::env::current_exe()?;
    let program = program.display();
    writeln!(
        stdout(),
        "
Still serving; Ctrl-C stops. Connect any MCP client with one of these bearer tokens:

  {health}
  export HEALTH_TOKEN={tutor}

  {finance}
  export FINANCE_TOKEN={payer}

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
",
        console = stage.console_url(),
        amount = held::AMOUNT,
        link = held.link,
        version = client::VERSION
    )?;
    Ok(())
}
