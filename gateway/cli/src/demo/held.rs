//! The payment that waits for a person, and the agent that goes on asking for it.

use std::io::Write;
use std::time::Duration;

use mcp_pep_policy::RefusalReason;
use mcp_pep_wire::visible;
use serde_json::{Value, json};

use super::Stage;
use super::client::Reply;
use super::tour::payment;
use crate::output::{counted, stdout};

pub(super) const AMOUNT: u64 = 250_000;
/// Half of the agent's rate limit, which leaves the rest to whoever tries its token.
const PAUSE: Duration = Duration::from_secs(2);

pub(super) struct HeldPayment {
    pub(super) token: String,
    pub(super) link: String,
}

impl HeldPayment {
    /// Takes the link in `reply`, and tells whether it is a new one.
    pub(super) fn follow(&mut self, reply: &Reply) -> bool {
        let fresh = reply
            .text("/error/data/approval_url")
            .filter(|link| *link != self.link);
        fresh.map(|link| link.clone_into(&mut self.link)).is_some()
    }

    pub(super) async fn repeat(&self, stage: &Stage) -> anyhow::Result<Reply> {
        stage
            .call(
                &stage.url("finance"),
                Some(&self.token),
                "issue_payment",
                &payment(AMOUNT.into()),
            )
            .await
    }

    /// By the server's own list.
    pub(super) async fn times_paid(&self, stage: &Stage) -> anyhow::Result<usize> {
        let reply = stage
            .call(
                &stage.url("finance"),
                Some(&self.token),
                "list_payments",
                &json!({}),
            )
            .await?;
        let Some(Value::Array(payments)) =
            reply.message.pointer("/result/structuredContent/payments")
        else {
            anyhow::bail!("the payments cannot be listed: {}", reply.explanation());
        };
        Ok(payments
            .iter()
            .filter(|paid| paid.get("amount").is_some_and(|amount| amount == AMOUNT))
            .count())
    }

    pub(super) async fn repeat_until_settled(mut self, stage: &Stage) -> anyhow::Result<()> {
        let reply = loop {
            tokio::time::sleep(PAUSE).await;
            let reply = self.repeat(stage).await?;
            let is_waiting = reply.reason() == RefusalReason::ApprovalPending.name()
                || reply.reason() == RefusalReason::RateLimited.name();
            if !is_waiting {
                break reply;
            }
            if self.follow(&reply) {
                writeln!(
                    stdout(),
                    "The agent had to ask anew. Its link is now:\n\n  {}\n",
                    self.link
                )?;
            }
        };
        let verdict = if reply.reason() == "done" {
            "Approved and paid"
        } else {
            "Not paid"
        };
        writeln!(stdout(), "{verdict}: {}", visible(reply.explanation()))?;
        let count = counted(self.times_paid(stage).await?, "payment");
        Ok(writeln!(
            stdout(),
            "The server has {count} of {AMOUNT}. The agent has stopped asking."
        )?)
    }
}
