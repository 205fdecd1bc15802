//! Rate limits and the policy, applied to one message.

use compact_str::CompactString;
use mcp_pep_policy::{Completion, Context, Denial, Grant, Obligations, Policy, Target, Uri};
use mcp_pep_wire::{Message, Method, Subject};
use tokio::time::timeout_at;

use super::Exchange;
use crate::audit::note_values;
use crate::credential::Principal;
use crate::identity::{Cause, Identity, Rejection};
use crate::limits::{Traffic, count_shared};
use crate::refusal::{Outage, Refusal};
use mcp_pep_wire::json::ObjectWriter;

pub(super) enum Verdict {
    /// With no rule, a valid token is all that the message needs.
    Forward {
        rule: Option<CompactString>,
        obligations: Obligations,
    },
    /// The result that the gateway gives instead of the server.
    Respond(ObjectWriter),
}

const NEEDS_NO_RULE: Verdict = Verdict::Forward {
    rule: None,
    obligations: Obligations::NONE,
};

/// Bounds the work that one completion can ask for.
const MAX_CHOSEN_ARGUMENTS: usize = 64;

pub(super) fn uri_of(message: &Message<'_>) -> Option<Uri> {
    if let Subject::Resource(uri) = &message.subject {
        Uri::parse(uri).ok()
    } else {
        None
    }
}

pub(super) fn target_of<'a>(message: &'a Message<'_>, uri: Option<&'a Uri>) -> Option<Target<'a>> {
    match (&message.subject, uri) {
        (Subject::Tool(name), _) => Some(Target::Tool(name)),
        (Subject::Prompt(name), _) => Some(Target::Prompt(name)),
        (_, Some(uri)) => Some(Target::Resource(uri)),
        _ => (message.method == Method::Extension).then_some(Target::Method(&message.method_name)),
    }
}

pub(crate) fn may_read(policy: &Policy, context: &Context<'_>, uri: &str) -> Result<(), Denial> {
    let uri = Uri::parse(uri)?;
    match policy
        .select(Target::Resource(&uri), None)
        .decide(context)?
        .obligations
        .approvals
        .first()
    {
        // An approval is for one read, and a subscription has no end.
        Some(approval) => Err(Denial::Denied {
            rule: Some(approval.rule.clone()),
            message: None,
        }),
        None => Ok(()),
    }
}

/// Suggestions also tell of the arguments already chosen, such as another patient.
fn complete(
    message: &Message<'_>,
    argument: &str,
    judge: impl Fn(&str) -> Result<Completion, Denial>,
) -> Result<Completion, Denial> {
    for (count, (chosen, _)) in message
        .arguments
        .iter()
        .flat_map(|chosen| chosen.members())
        .enumerate()
    {
        if judge(&chosen)? == Completion::Empty || count == MAX_CHOSEN_ARGUMENTS {
            return Ok(Completion::Empty);
        }
    }
    judge(argument)
}

impl Exchange {
    pub(super) async fn judge(
        &mut self,
        identity: &Identity,
        headers: &http::HeaderMap,
        message: Option<&Message<'_>>,
    ) -> Result<Verdict, Refusal> {
        if !identity.is_valid(self.now) {
            return Err(Rejection::new(
                Cause::Expired,
                "the token ran out while the request was arriving",
            )
            .into());
        }
        match self.gateway.blocks.check(&identity.caller) {
            Err(Refusal::GatewayUnavailable(_)) if self.gateway.store.is_lost() => {
                return Err(Outage::StoreLost.into());
            }
            checked => checked?,
        }
        let frees_a_permit = message.map_or(self.method_label == "DELETE", |message| {
            message.id.is_none()
        });
        if let Some(limit) = self
            .permit
            .as_ref()
            .and_then(|permit| permit.over)
            .filter(|_| !frees_a_permit)
        {
            return Err(Refusal::too_many_in_flight(limit));
        }
        let traffic = Traffic::of(message.map(|message| message.method));
        self.route
            .rate_limiters
            .count_overhead(traffic, self.method_label, &identity.owner)?;
        let Some(message) = message else {
            return Ok(NEEDS_NO_RULE);
        };
        let (route, peer) = (self.route.clone(), self.peer.clone());
        let policy = &route.config.policy;
        let context = Context {
            caller: &identity.caller,
            workload: peer.workload(),
            now: self.now,
        };

        let uri = uri_of(message);
        let target = target_of(message, uri.as_ref());
        let selection = target.map(|target| policy.select(target, message.arguments));
        if let Some((target, selection)) = target.zip(selection.as_ref()) {
            self.note_target(target, selection.pattern());
            self.long_lists = note_values(
                &mut self.audit_record,
                selection,
                &context,
                &route.common.keys,
            )
            .map(Box::new);
        }

        if traffic == Traffic::Call {
            match self.gateway.store.shared() {
                None => route
                    .rate_limiters
                    .count(policy, &context, target, &identity.owner)?,
                Some(store) => {
                    let counting = count_shared(
                        store,
                        &route.config.name,
                        policy,
                        &context,
                        target,
                        &identity.owner,
                    );
                    Box::pin(timeout_at(self.deadline, counting))
                        .await
                        .map_err(|_| Refusal::OUT_OF_TIME)??;
                }
            }
        }

        let completion = match (message.method, &message.subject, selection) {
            (Method::Unsubscribe, ..) => return Ok(NEEDS_NO_RULE),
            (Method::Extension, ..) if Method::is_reserved(&message.method_name) => {
                return Err(Refusal::UnknownMethod);
            }
            (Method::Extension, _, Some(selection)) if selection.pattern().is_none() => {
                return Err(Refusal::UnknownMethod);
            }
            (Method::Subscribe, Subject::Resource(uri), _) => {
                may_read(policy, &context, uri).map(|()| Completion::Forward)
            }
            (.., Some(selection)) => {
                let decision = selection.decide(&context);
                self.note_shadow(&context, target, message, &decision);
                let pinned = route.pin_verifier.as_ref().zip(target);
                // Arguments that fit a changed schema are not the caller's mistake.
                if let (Err(Denial::InvalidArgument { .. }), Some((pin_verifier, target))) =
                    (&decision, pinned)
                {
                    pin_verifier.check(target)?;
                }
                let grant = decision?;
                if let Some((pin_verifier, target)) = pinned {
                    if pin_verifier.needs_check() {
                        let settled = pin_verifier.verify_now(
                            &self.gateway,
                            &route,
                            Principal::Caller(identity),
                        );
                        Box::pin(timeout_at(self.deadline, settled))
                            .await
                            .map_err(|_| Refusal::OUT_OF_TIME)??;
                    }
                    pin_verifier.check(target)?;
                    let mut mirrored = selection
                        .definition
                        .into_iter()
                        .flat_map(|definition| definition.mirrored());
                    mirrored.try_for_each(|argument| {
                        argument.check(headers, message.arguments, self.asked.stateless)
                    })?;
                }
                grant
                    .timeout
                    .into_iter()
                    .for_each(|timeout| self.shorten(timeout));
                return Ok(Verdict::Forward {
                    rule: Some(grant.rule.into()),
                    obligations: grant.obligations,
                });
            }
            (_, Subject::Resource(uri), None) => {
                may_read(policy, &context, uri).map(|()| Completion::Forward)
            }
            (_, Subject::Resources(uris), None) => uris
                .iter()
                .try_for_each(|uri| may_read(policy, &context, uri))
                .map(|()| Completion::Forward),
            (_, Subject::PromptArgument { prompt, argument }, None) => {
                complete(message, argument, |name| {
                    policy.complete_prompt(&context, prompt, name)
                })
            }
            (_, Subject::TemplateArgument { template, argument }, None) => {
                complete(message, argument, |name| {
                    policy.complete_template(&context, template, name)
                })
            }
            (_, Subject::Tool(_) | Subject::Prompt(_), None) => Err(Denial::NOT_GRANTED),
            (_, Subject::Nothing | Subject::Task(_), None) => Ok(Completion::Forward),
        };
        let completion = completion?;
        route
            .pin_verifier
            .iter()
            .try_for_each(|pin_verifier| pin_verifier.check_follower(&message.subject))?;
        if completion == Completion::Forward {
            return Ok(NEEDS_NO_RULE);
        }
        let mut result = ObjectWriter::default();
        result.json("completion", r#"{"values":[],"hasMore":false}"#);
        Ok(Verdict::Respond(result))
    }

    /// Records what the shadow policy would have said, beside what the live one did.
    fn note_shadow(
        &mut self,
        context: &Context<'_>,
        target: Option<Target<'_>>,
        message: &Message<'_>,
        live: &Result<Grant<'_>, Denial>,
    ) {
        let Some(((policy, text), target)) = self.route.config.shadow.as_ref().zip(target) else {
            return;
        };
        let (shadow, mut note) = (
            mcp_pep_policy::Verdict::of(&policy.select(target, message.arguments).decide(context)),
            ObjectWriter::default(),
        );
        note.text("policy", &text.digest)
            .text("live", mcp_pep_policy::Verdict::of(live).decision)
            .text("decision", shadow.decision);
        note.optional_text("rule", shadow.rule.as_deref());
        self.audit_record.object("shadow", note);
    }
}
