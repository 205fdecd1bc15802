//! The payment that waits for a person, and the agent that goes on asking for it.

use std::io::Write;
use std::time::Duration;

use mcp_pep_policy::RefusalReason;
use mcp_pep_wire::visible;
use serde_json::{Value, json};

use super::DemoEnv;
use super::client::Reply;
use crate::output::{counted, stdout};

pub(super) const AMOUNT: u64 = 250_000;
/// This uses half of the agent's rate limit, which leaves the rest to whoever tries its token.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Returns the arguments of an `issue_payment` call.
pub(super) fn payment(amount: Value) -> Value {
    json!({ "supplier": "Synthetic Supplies", "amount": amount })
}

pub(super) struct PendingPayment {
    pub(super) token: String,
    pub(super) link: String,
}

impl PendingPayment {
    /// Takes the link in `reply`, and tells whether it is a new one.
    pub(super) fn update_link(&mut self, reply: &Reply) -> bool {
        match reply.text("/error/data/approval_url") {
            Some(link) if link != self.link => {
                link.clone_into(&mut self.link);
                true
            }
            _ => false,
        }
    }

    pub(super) async fn retry(&self, env: &DemoEnv) -> anyhow::Result<Reply> {
        env.call(
            &env.url("finance"),
            Some(&self.token),
            "issue_payment",
            &payment(AMOUNT.into()),
        )
        .await
    }

    /// Returns how often the server's own list has this payment.
    pub(super) async fn times_paid(&self, env: &DemoEnv) -> anyhow::Result<usize> {
        let reply = env
            .call(
                &env.url("finance"),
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

    pub(super) async fn retry_until_settled(mut self, env: &DemoEnv) -> anyhow::Result<()> {
        let reply = loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let reply = self.retry(env).await?;
            let is_waiting = reply.reason() == RefusalReason::ApprovalPending.name()
                || reply.reason() == RefusalReason::RateLimited.name();
            if !is_waiting {
                break reply;
            }
            if self.update_link(&reply) {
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
        let count = counted(self.times_paid(env).await?, "payment");
        Ok(writeln!(
            stdout(),
            "The server has {count} of {AMOUNT}. The agent has stopped asking."
        )?)
    }
}
