//! A call that needs approval: asked for once, told to wait, and let through exactly once.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mcp_pep_policy::{Denial, Obligations};
use mcp_pep_wire::{Message, Subject};

use super::Exchange;
use super::judge::{target_of, uri_of};
use crate::approval::{Request, State, Stored};
use crate::audit::truncated;
use crate::encoding::{hex, unique_id};
use crate::gateway::Phase;
use crate::identity::Identity;
use crate::refusal::{Outage, Refusal};
use crate::store::{self, Mode};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

impl Exchange {
    /// Uses up the approval and charges the budgets, or refuses. Returns who approved, for the record.
    pub(super) async fn obtain_approval(
        &mut self,
        identity: &Identity,
        message: &Message<'_>,
        obligations: &Obligations,
        fingerprint: &str,
        arguments: &str,
    ) -> Result<String, Refusal> {
        let (gateway, rules) = (self.gateway.clone(), &obligations.approvals);
        let approvers = self
            .route
            .common
            .approvers_issuer
            .clone()
            .unwrap_or_default();
        let wait = rules.iter().map(|rule| rule.wait).max().unwrap_or_default();
        // A call that is approved at the last moment still needs time to run.
        let give_up_at = self.started + wait.min((self.deadline - self.started) / 2);
        let mut waited_for: Option<Request> = None;
        loop {
            let stored = Stored::for_call(&gateway.store, fingerprint).await?;
            let pending = match stored.as_ref().map(|stored| &stored.request) {
                Some(request) if request.state == State::Rejected => {
                    return Err(self.refusal_for(request, obligations));
                }
                Some(request)
                    if request.state != State::Used && request.satisfies(rules, &approvers) =>
                {
                    let used = Request {
                        state: State::Used,
                        ..request.clone()
                    };
                    let again = Request {
                        state: State::Approved,
                        ..request.clone()
                    };
                    let (steps, undo) = (
                        used.replacing(stored.as_ref()),
                        again.replacing(Some(&used.stored())),
                    );
                    if self
                        .reserve(identity, obligations, steps, undo)
                        .await?
                        .is_err()
                    {
                        continue;
                    }
                    self.audit_record.json("approval", &used.audit_json());
                    return Ok(used.audit_json());
                }
                Some(request)
                    if request.state == State::Pending
                        && request.rules.iter().eq(rules.iter().map(|rule| &rule.rule)) =>
                {
                    request.clone()
                }
                _ => match waited_for {
                    // Another copy of this call took the approval. This one does not ask anew by itself.
                    Some(request) => return Err(self.refusal_for(&request, obligations)),
                    None => {
                        match self
                            .ask(
                                identity,
                                message,
                                obligations,
                                fingerprint,
                                arguments,
                                stored,
                            )
                            .await?
                        {
                            Some(request) => request,
                            None => continue,
                        }
                    }
                },
            };
            if tokio::time::Instant::now() >= give_up_at {
                return Err(self.refusal_for(&pending, obligations));
            }
            tokio::time::sleep_until(give_up_at.min(tokio::time::Instant::now() + POLL_INTERVAL))
                .await;
            if !self.is_still_current(identity)
                || !self.is_still_judged_alike(identity, message, obligations)
            {
                return Err(self.refusal_for(&pending, obligations));
            }
            waited_for = Some(pending);
        }
    }

    /// A call is not let through on a decision that a reload, a block or an expiry has overtaken.
    fn is_still_current(&mut self, identity: &Identity) -> bool {
        self.now = Timestamp::now();
        let gateway = &self.gateway;
        gateway
            .snapshot
            .load()
            .server(&self.route.config.name)
            .is_some_and(|route| Arc::ptr_eq(route, &self.route))
            && *gateway.phase.borrow() == Phase::Serving
            && identity.is_valid(self.now)
            && gateway.blocks.check(&identity.caller).is_ok()
    }

    /// Rules may read the clock, which has moved on.
    fn is_still_judged_alike(
        &self,
        identity: &Identity,
        message: &Message<'_>,
        obligations: &Obligations,
    ) -> bool {
        let names = |obligations: &Obligations| {
            let budgets = obligations
                .charges
                .iter()
                .map(|charge| (charge.budget.name.clone(), Some(charge.amount)));
            Vec::from_iter(
                obligations
                    .approvals
                    .iter()
                    .map(|approval| (approval.rule.clone(), None))
                    .chain(budgets),
            )
        };
        target_of(message, uri_of(message).as_ref())
            .and_then(|target| {
                self.route
                    .config
                    .policy
                    .select(target, message.arguments)
                    .decide(&self.context(identity))
                    .ok()
            })
            .is_some_and(|grant| names(&grant.obligations) == names(obligations))
    }

    /// `None` if another copy of the call asked first.
    async fn ask(
        &mut self,
        identity: &Identity,
        message: &Message<'_>,
        obligations: &Obligations,
        fingerprint: &str,
        arguments: &str,
        earlier: Option<Stored>,
    ) -> Result<Option<Request>, Refusal> {
        let (caller, limits) = (&identity.caller, *self.limits());
        if arguments.len() > limits.approval_size {
            let expected = format!(
                "at most {} bytes, for a person to review",
                limits.approval_size
            );
            let rule = obligations
                .approvals
                .first()
                .map(|approval| approval.rule.clone());
            return Err(Denial::InvalidArgument {
                rule,
                argument: "arguments".into(),
                expected,
            }
            .into());
        }
        if !self.gateway.trail.is_healthy() {
            return Err(Outage::Audit.into());
        }
        // Nobody is asked about a call that the budget would refuse anyway.
        self.check_budgets(identity, obligations).await?;
        let target = match &message.subject {
            Subject::Tool(name) | Subject::Prompt(name) => name,
            _ => &message.method_name,
        };
        let request = Request {
            id: format!("{fingerprint}-{}", unique_id().get(..8).unwrap_or_default()),
            state: State::Pending,
            server: self.route.config.name.clone(),
            method: truncated(&message.method_name).into_owned(),
            target: truncated(target).into_owned(),
            issuer: caller.issuer.to_string(),
            user: caller.user.clone(),
            client: caller.client.clone(),
            agent: caller.agent.clone(),
            rules: obligations
                .approvals
                .iter()
                .map(|approval| approval.rule.clone())
                .collect(),
            votes: Vec::new(),
            call_id: self.asked.call_id.to_string(),
            created: format!("{:.0}", self.now),
            expires: store::after(
                obligations
                    .approvals
                    .iter()
                    .map(|approval| approval.expires)
                    .min()
                    .unwrap_or_default(),
            ),
            is_repeat: earlier
                .as_ref()
                .is_some_and(|earlier| earlier.request.state == State::Used),
            arguments_size: Some(arguments.len()),
            queue: format!("pending:{}", hex(identity.owner.0)),
        };
        let (gateway, common) = (self.gateway.clone(), self.route.common.clone());
        let mut steps = request.replacing(earlier.as_ref());
        steps.extend(
            request
                .opening(arguments, &common.keys, limits.pending_approvals)
                .ok_or(Outage::Store)?,
        );
        // From here on the request may exist, so its call is recorded even if the client hangs up.
        self.needs_own_record = true;
        let announced = request.clone();
        let storing = tokio::spawn(async move {
            let applied = gateway.store.apply(steps, Mode::Commit).await;
            if let (Ok(Ok(())), Some(webhook)) = (applied, &common.webhook) {
                webhook.announce(&announced, &common.approval_url(&announced.id));
            }
            applied
        });
        let applied = storing.await.map_err(|_| Outage::Store)??;
        self.needs_own_record = applied.is_ok();
        match applied {
            Ok(()) => Ok(Some(request)),
            Err(0) => Ok(None),
            Err(_) => Err(Refusal::RateLimited {
                limit: "limits.pending_approvals".into(),
                retry_after: Duration::from_secs(60),
            }),
        }
    }

    fn refusal_for(&mut self, request: &Request, obligations: &Obligations) -> Refusal {
        self.audit_record.json("approval", &request.audit_json());
        let (id, rule) = (
            request.id.clone(),
            request.rules.first().cloned().unwrap_or_default(),
        );
        match request.votes.iter().find(|vote| !vote.approves) {
            Some(vote) => Refusal::ApprovalRejected {
                id,
                rule,
                reason: vote.reason.clone(),
            },
            None => {
                let note = obligations
                    .approvals
                    .iter()
                    .find_map(|approval| approval.message.clone());
                Refusal::ApprovalPending {
                    url: self.route.common.approval_url(&id),
                    id,
                    rule,
                    note,
                }
            }
        }
    }
}
