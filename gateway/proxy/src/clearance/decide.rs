//! The policy's decision on one message. Nothing else makes an [`Allowed`].

use bytes::Bytes;
use mcp_pep_policy::{
    Completion, Context, Denial, HistoryQuery, Obligations, Policy, Question, Selection, Target,
    Uri,
};
use mcp_pep_wire::{Message, Method, Subject};

use super::Allowed;
use crate::message::ParsedMessage;
use crate::refusal::Refusal;

/// This bounds the work that one completion can ask for.
const MAX_CHOSEN_ARGUMENTS: usize = 64;
/// This bounds the requests to authorizers that one subscription can cause.
const MAX_QUESTIONS: usize = 64;

/// A request, with the rules of one policy that name its target.
pub(crate) struct PolicyQuery<'a> {
    policy: &'a Policy,
    /// A GET or a DELETE has no message.
    message: Option<&'a ParsedMessage<'a>>,
    selected: Option<(Target<'a>, Selection<'a>)>,
}

impl<'a> PolicyQuery<'a> {
    pub(crate) fn new(policy: &'a Policy, message: Option<&'a ParsedMessage<'a>>) -> Self {
        let selected = message.and_then(|message| {
            let target = message.target()?;
            Some((target, policy.select(target, message.arguments)))
        });
        Self {
            policy,
            message,
            selected,
        }
    }

    pub(crate) fn selected(&self) -> Option<(Target<'a>, &Selection<'a>)> {
        let (target, selection) = self.selected.as_ref()?;
        Some((*target, selection))
    }

    /// The same, only for a call: a message that uses a tool, a prompt, a resource or a known
    /// extension method, and that one of the selected rules must allow.
    pub(crate) fn selected_call(&self) -> Option<(Target<'a>, &Selection<'a>)> {
        let message = self.message?;
        let (target, selection) = self.selected()?;
        let is_call = match message.method {
            Method::Subscribe | Method::Unsubscribe | Method::ReadDirectory => false,
            Method::Extension => {
                !Method::is_reserved(&message.method_name) && selection.pattern().is_some()
            }
            _ => true,
        };
        is_call.then_some((target, selection))
    }

    /// What the decision will read of the caller's history.
    pub(crate) fn history_reads(&self, context: &Context<'_>) -> HistoryQuery {
        let mut query = HistoryQuery::default();
        let Some(message) = self.message.filter(|_| self.policy.reads_history()) else {
            return query;
        };
        if let Some((_, selection)) = self.selected() {
            selection.add_history_reads(context, &mut query);
        }
        if let Subject::Resources(uris) = &message.subject {
            for uri in uris.iter().filter_map(|uri| Uri::parse(uri).ok()) {
                let selection = self.policy.select(Target::Resource(&uri), None);
                selection.add_history_reads(context, &mut query);
            }
        }
        query
    }

    pub(crate) fn decide(&self, context: &Context<'_>) -> Result<Allowed, Refusal> {
        let mut allowed = Allowed {
            body: Bytes::new(),
            rule: None,
            timeout: None,
            obligations: Obligations::NONE,
            is_empty_completion: false,
        };
        let Some(message) = self.message else {
            return Ok(allowed);
        };
        if let Some((_, selection)) = self.selected_call() {
            let grant = selection.decide(context)?;
            allowed.rule = Some(grant.rule.into());
            allowed.timeout = grant.timeout;
            allowed.obligations = grant.obligations;
        } else {
            let completion =
                self.decide_other(message, context, &mut allowed.obligations.questions)?;
            allowed.is_empty_completion = completion == Completion::Empty;
        }
        allowed.body = message.bytes().clone();
        Ok(allowed)
    }

    /// Decides a message that is no call, but may point at something that the rules name. What
    /// authorizers must permit of a subscription is added to `questions`.
    fn decide_other(
        &self,
        message: &Message<'_>,
        context: &Context<'_>,
        questions: &mut Vec<Question>,
    ) -> Result<Completion, Refusal> {
        let policy = self.policy;
        match (message.method, &message.subject) {
            (Method::Extension, _) => return Err(Refusal::UnknownMethod),
            (Method::Unsubscribe, _) | (_, Subject::Nothing | Subject::Task(_)) => {}
            (Method::ReadDirectory, Subject::Resource(uri)) => {
                policy.may_list_directory(context, uri)?
            }
            (_, Subject::Resource(uri)) => questions.extend(may_read(policy, context, uri)?),
            (_, Subject::Resources(uris)) => {
                for uri in uris {
                    questions.extend(may_read(policy, context, uri)?);
                    if questions.len() > MAX_QUESTIONS {
                        return Err(too_many_questions().into());
                    }
                }
            }
            (_, Subject::PromptArgument { prompt, argument }) => {
                return Ok(decide_completion(message, argument, |name| {
                    policy.complete_prompt(context, prompt, name)
                })?);
            }
            (_, Subject::TemplateArgument { template, argument }) => {
                return Ok(decide_completion(message, argument, |name| {
                    policy.complete_template(context, template, name)
                })?);
            }
            (_, Subject::Tool(_) | Subject::Prompt(_)) => return Err(Denial::NOT_GRANTED.into()),
        }
        Ok(Completion::Forward)
    }
}

/// Whether the caller may subscribe to a resource. Returns what authorizers must still permit.
pub(super) fn may_read(
    policy: &Policy,
    context: &Context<'_>,
    uri: &str,
) -> Result<Vec<Question>, Denial> {
    let uri = Uri::parse(uri)?;
    let selection = policy.select(Target::Resource(&uri), None);
    let obligations = selection.decide(context)?.obligations;
    match obligations.approvals.first() {
        // An approval is for one read, and a subscription has no end.
        Some(approval) => Err(Denial::Denied {
            rule: Some(approval.rule.clone()),
            message: None,
        }),
        None => Ok(obligations.questions),
    }
}

fn too_many_questions() -> Denial {
    Denial::InvalidArgument {
        rule: None,
        argument: "resourceSubscriptions".into(),
        expected: format!("a list that needs at most {MAX_QUESTIONS} decisions by authorizers"),
        fails_only_schema: false,
    }
}

/// Decides the argument that is being completed, and each one that is already chosen. Suggestions
/// reveal something about those too, such as that another patient exists.
fn decide_completion(
    message: &Message<'_>,
    argument: &str,
    decide: impl Fn(&str) -> Result<Completion, Denial>,
) -> Result<Completion, Denial> {
    if let Some(chosen) = message.arguments {
        for (index, (name, _)) in chosen.members().enumerate() {
            if decide(&name)? == Completion::Empty || index == MAX_CHOSEN_ARGUMENTS {
                return Ok(Completion::Empty);
            }
        }
    }
    decide(argument)
}
