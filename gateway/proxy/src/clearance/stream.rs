//! What a stream was granted for, so that it can be judged again while it lasts.

use mcp_pep_policy::{Context, Denial, Obligations, Policy, Target};
use mcp_pep_wire::json::{Depth, Document};
use mcp_pep_wire::{Message, Method, Subject};

use super::decide::may_read;

pub(crate) enum StreamGrant {
    /// These are the URIs that the stream is subscribed to. A GET stream has none.
    Subscription(Vec<String>),
    Extension(ExtensionCall),
}

pub(crate) struct ExtensionCall {
    method: String,
    /// The call's `params`, as they were spelled.
    params: Option<String>,
    /// The rules whose approvals the call had to get.
    approved_rules: Vec<String>,
}

impl StreamGrant {
    /// Returns `None` for a request whose response is bounded by its deadline alone. A GET has no
    /// `message`, and `obligations` are those of the decision that allowed the request.
    pub(crate) fn of(message: Option<&Message<'_>>, obligations: &Obligations) -> Option<Self> {
        let Some(message) = message else {
            return Some(Self::Subscription(Vec::new()));
        };
        if let Subject::Resources(uris) = &message.subject {
            return Some(Self::Subscription(
                uris.iter().map(ToString::to_string).collect(),
            ));
        }
        (message.method == Method::Extension).then(|| {
            Self::Extension(ExtensionCall {
                method: message.method_name.to_string(),
                params: message.arguments.map(|params| params.raw().to_owned()),
                approved_rules: obligations
                    .approvals
                    .iter()
                    .map(|approval| approval.rule.clone())
                    .collect(),
            })
        })
    }

    /// The bytes of memory that this takes.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Subscription(uris) => uris
                .iter()
                .map(|uri| uri.len() + 2 * size_of::<String>())
                .sum(),
            Self::Extension(call) => {
                call.method.len() + call.params.as_ref().map_or(0, String::len)
            }
        }
    }

    pub(crate) fn decide(&self, policy: &Policy, context: &Context<'_>) -> Result<(), Denial> {
        match self {
            Self::Subscription(uris) => uris
                .iter()
                .try_for_each(|uri| may_read(policy, context, uri)),
            Self::Extension(call) => call.decide(policy, context),
        }
    }
}

impl ExtensionCall {
    /// The call is refused if it would now need an approval that it did not get.
    fn decide(&self, policy: &Policy, context: &Context<'_>) -> Result<(), Denial> {
        let params = self
            .params
            .as_ref()
            .map(|params| Document::parse(params.as_bytes(), Depth::whole(Depth::MAX)))
            .transpose()
            .map_err(|_| Denial::NOT_GRANTED)?;
        let selection = policy.select(
            Target::Method(&self.method),
            params.as_ref().map(Document::root),
        );
        for approval in &selection.decide(context)?.obligations.approvals {
            if !self.approved_rules.contains(&approval.rule) {
                return Err(Denial::Denied {
                    rule: Some(approval.rule.clone()),
                    message: None,
                });
            }
        }
        Ok(())
    }
}
