//! What a stream was granted for, so that it can be judged again while it lasts.

use mcp_pep_policy::{Context, Denial, Obligations, Policy, Question, Target};
use mcp_pep_wire::json::{Depth, Document};
use mcp_pep_wire::{Message, Method, Subject};

use super::decide::may_read;

pub(crate) struct StreamGrant {
    kind: StreamKind,
    /// What authorizers permitted when the stream was opened.
    permitted: Vec<Question>,
}

enum StreamKind {
    /// These are the URIs that the stream is subscribed to. A GET stream has none.
    Subscription(Vec<String>),
    Extension(ExtensionCall),
}

struct ExtensionCall {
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
        Some(Self {
            kind: StreamKind::of(message, obligations)?,
            permitted: obligations.questions.clone(),
        })
    }

    /// An extension's call is not open-ended: it has a deadline, and may finish during a shutdown.
    pub(crate) fn is_open_ended(&self) -> bool {
        matches!(self.kind, StreamKind::Subscription(_))
    }

    /// The bytes of memory that this takes.
    pub(crate) fn size(&self) -> usize {
        let texts = self
            .permitted
            .iter()
            .flat_map(|question| [&question.uri, &question.variables]);
        self.kind.size() + texts.flatten().map(String::len).sum::<usize>()
    }

    /// The stream is refused if it would now need an authorizer's permission that it did not get.
    pub(crate) fn decide(&self, policy: &Policy, context: &Context<'_>) -> Result<(), Denial> {
        for question in self.kind.decide(policy, context)? {
            if !self
                .permitted
                .iter()
                .any(|permitted| permitted.is_same_as(&question))
            {
                return Err(Denial::by_authorizer(&question.check));
            }
        }
        Ok(())
    }
}

impl StreamKind {
    fn of(message: Option<&Message<'_>>, obligations: &Obligations) -> Option<Self> {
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

    fn size(&self) -> usize {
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

    /// Returns what authorizers must permit.
    fn decide(&self, policy: &Policy, context: &Context<'_>) -> Result<Vec<Question>, Denial> {
        match self {
            Self::Subscription(uris) => {
                let mut questions = Vec::new();
                for uri in uris {
                    questions.extend(may_read(policy, context, uri)?);
                }
                Ok(questions)
            }
            Self::Extension(call) => call.decide(policy, context),
        }
    }
}

impl ExtensionCall {
    /// The call is refused if it would now need an approval that it did not get.
    fn decide(&self, policy: &Policy, context: &Context<'_>) -> Result<Vec<Question>, Denial> {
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
        let obligations = selection.decide(context)?.obligations;
        for approval in &obligations.approvals {
            if !self.approved_rules.contains(&approval.rule) {
                return Err(Denial::Denied {
                    rule: Some(approval.rule.clone()),
                    message: None,
                });
            }
        }
        Ok(obligations.questions)
    }
}
