//! One JSON-RPC message from a client, read so that no server can take it for another.

use std::borrow::Cow;

use crate::Method;
use crate::case::resembles;
use crate::json::{Kind, Value};
use crate::version::is_stateless;

pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
pub(crate) const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub(crate) const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// The longest method, tool name, prompt name or resource URI.
const MAX_NAME_BYTES: usize = 16 * 1024;
const MAX_ID_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("Send one JSON-RPC message in each request; batches are not accepted.")]
    Batch,
    #[error("{0}")]
    Envelope(&'static str),
    #[error("A key resembles `{0}` but is spelled differently.")]
    Lookalike(&'static str),
    #[error("`{0}` must be {1}.")]
    Param(&'static str, &'static str),
}

/// What a message acts on.
#[derive(Clone, Debug)]
pub enum Subject<'a> {
    Nothing,
    Tool(Cow<'a, str>),
    Prompt(Cow<'a, str>),
    Resource(Cow<'a, str>),
    /// The resources of a `subscriptions/listen`.
    Resources(Vec<Cow<'a, str>>),
    Task(Cow<'a, str>),
    PromptArgument {
        prompt: Cow<'a, str>,
        argument: Cow<'a, str>,
    },
    TemplateArgument {
        template: Cow<'a, str>,
        argument: Cow<'a, str>,
    },
}

/// Every string in a message that names one of the server's tasks.
pub type TaskIds<'a> = Vec<Value<'a>>;

#[derive(Clone, Debug)]
pub struct Message<'a> {
    pub method: Method,
    /// The method as sent; empty in a reply.
    pub method_name: Cow<'a, str>,
    /// The id that an answer must echo. A notification has none, nor has a reply.
    pub id: Option<Value<'a>>,
    pub params: Option<Value<'a>>,
    pub meta: Option<Value<'a>>,
    /// The protocol version that the body states: in `_meta`, or in an `initialize`.
    pub version: Option<Cow<'a, str>>,
    pub subject: Subject<'a>,
    /// A tool's or prompt's `arguments`; those in a completion's `context`; an extension's
    /// `params`.
    pub arguments: Option<Value<'a>>,
    pub task_ids: TaskIds<'a>,
    /// In a later round of a request, the state that the server handed out.
    pub request_state: Option<Value<'a>>,
}

impl<'a> Message<'a> {
    /// The id to echo when `root` is refused, if it is a request with a usable one.
    pub fn id_of(root: Value<'a>) -> Option<Value<'a>> {
        root.get("method")
            .and(root.get("id"))
            .filter(|id| is_id(*id))
    }

    pub fn read(root: Value<'a>) -> Result<Self, Malformed> {
        match root.kind() {
            Kind::Object => {}
            Kind::Array => return Err(Malformed::Batch),
            _ => return Err(Malformed::Envelope("A JSON-RPC message is an object.")),
        }
        let [jsonrpc, id, method, params, result, error] = fields(
            Some(root),
            ["jsonrpc", "id", "method", "params", "result", "error"],
        )?;
        if jsonrpc.and_then(Value::text).as_deref() != Some("2.0") {
            return Err(Malformed::Envelope("`jsonrpc` must be \"2.0\"."));
        }
        match (method, result, error) {
            (Some(method), None, None) => Self::request(method, id, params),
            (None, Some(_), None) if params.is_none() && id.is_some_and(is_id) => {
                Self::reply(result)
            }
            (None, None, Some(_)) if params.is_none() => Self::reply(None),
            _ => Err(Malformed::Envelope(
                "A message has either a `method`, or an id with one of `result` and `error`.",
            )),
        }
    }

    fn new(
        method: Method,
        method_name: Cow<'a, str>,
        meta: Option<Value<'a>>,
    ) -> Result<Self, Malformed> {
        let meta = object(meta, "_meta")?;
        let [version, related] = fields(meta, [PROTOCOL_VERSION, RELATED_TASK])?;
        let [related] = fields(object(related, RELATED_TASK)?, ["taskId"])?;
        let version = match version {
            Some(_) => Some(name(version, PROTOCOL_VERSION)?),
            None => None,
        };
        let task_ids = match related {
            Some(task) => vec![task_id(task)?],
            None => Vec::new(),
        };
        Ok(Self {
            method,
            method_name,
            id: None,
            params: None,
            meta,
            version,
            subject: Subject::Nothing,
            arguments: None,
            request_state: None,
            task_ids,
        })
    }

    fn reply(result: Option<Value<'a>>) -> Result<Self, Malformed> {
        let [meta] = fields(result, ["_meta"])?;
        Self::new(Method::Reply, Cow::Borrowed(""), meta)
    }

    fn request(
        method: Value<'a>,
        id: Option<Value<'a>>,
        params: Option<Value<'a>>,
    ) -> Result<Self, Malformed> {
        let method_name = name(Some(method), "method")
            .map_err(|_| Malformed::Envelope("`method` must be the name of a method."))?;
        let method = Method::named(&method_name);
        match id {
            Some(id) if !is_id(id) => {
                return Err(Malformed::Envelope("`id` must be a string or an integer."));
            }
            Some(_) if method.is_notification() => {
                return Err(Malformed::Envelope("A notification has no `id`."));
            }
            None if !method.is_notification() && method != Method::Extension => {
                return Err(Malformed::Envelope("This method needs an `id`."));
            }
            _ => {}
        }
        let params = object(params, "params")?;
        let [meta, request_state] = fields(params, ["_meta", "requestState"])?;
        let request_state = non_null(request_state);
        let mut message = Self {
            id,
            params,
            request_state,
            ..Self::new(method, method_name, meta)?
        };
        // A method that its version lacks is unknown, whatever is wrong with its params.
        if method.has_legacy_subject() && message.version.as_deref().is_some_and(is_stateless) {
            message.method = Method::Extension;
        }
        message.subject = message.read_subject()?;
        Ok(message)
    }

    fn read_subject(&mut self) -> Result<Subject<'a>, Malformed> {
        let params = self.params;
        Ok(match self.method {
            Method::CallTool | Method::GetPrompt => {
                let [target, arguments] = fields(params, ["name", "arguments"])?;
                self.arguments = object(arguments, "params.arguments")?;
                let target = name(target, "params.name")?;
                if self.method == Method::CallTool {
                    Subject::Tool(target)
                } else {
                    Subject::Prompt(target)
                }
            }
            Method::ReadResource
            | Method::Subscribe
            | Method::Unsubscribe
            | Method::GetSkill
            | Method::ReadDirectory => {
                let [uri] = fields(params, ["uri"])?;
                Subject::Resource(name(uri, "params.uri")?)
            }
            Method::GetTask | Method::CancelTask | Method::UpdateTask | Method::TaskResult => {
                let [task] = fields(params, ["taskId"])?;
                self.task_ids.extend(task);
                Subject::Task(name(task, "params.taskId")?)
            }
            Method::Listen => self.read_subscriptions()?,
            Method::Complete => {
                let [context] = fields(params, ["context"])?;
                let [chosen] = fields(object(context, "params.context")?, ["arguments"])?;
                self.arguments = object(chosen, "params.context.arguments")?;
                completion(params)?
            }
            Method::Initialize => {
                let [version] = fields(params, ["protocolVersion"])?;
                self.version = version.and_then(Value::text).or(self.version.take());
                Subject::Nothing
            }
            Method::Extension => {
                self.arguments = params;
                Subject::Nothing
            }
            _ => Subject::Nothing,
        })
    }

    fn read_subscriptions(&mut self) -> Result<Subject<'a>, Malformed> {
        let [filter] = fields(self.params, ["notifications"])?;
        let filter = object(filter, "params.notifications")?;
        let [uris, tasks] = fields(filter, ["resourceSubscriptions", "taskIds"])?;
        for task in list(tasks, "taskIds")? {
            self.task_ids.push(task_id(task)?);
        }
        let mut resources = Vec::new();
        for uri in list(uris, "resourceSubscriptions")? {
            resources.push(name(Some(uri), "resourceSubscriptions[]")?);
        }
        Ok(Subject::Resources(resources))
    }

    /// The name and version that the client states. No decision depends on them.
    pub fn client_info(&self) -> Option<Value<'a>> {
        match self.method {
            Method::Initialize => self.params?.get("clientInfo"),
            _ => self.meta?.get(CLIENT_INFO),
        }
    }
}

fn completion(params: Option<Value<'_>>) -> Result<Subject<'_>, Malformed> {
    let [reference, argument] = fields(params, ["ref", "argument"])?;
    let [kind, prompt, template] = fields(reference, ["type", "name", "uri"])?;
    let [argument] = fields(argument, ["name"])?;
    let argument = name(argument, "params.argument.name")?;
    let prompt = non_null(prompt);
    let template = non_null(template);
    match (kind.and_then(Value::text).as_deref(), prompt, template) {
        (Some("ref/prompt"), _, None) => Ok(Subject::PromptArgument {
            prompt: name(prompt, "params.ref.name")?,
            argument,
        }),
        (Some("ref/resource"), None, _) => Ok(Subject::TemplateArgument {
            template: name(template, "params.ref.uri")?,
            argument,
        }),
        _ => Err(Malformed::Param(
            "params.ref",
            "a `ref/prompt` with a name or a `ref/resource` with a uri",
        )),
    }
}

/// The members of `object` with these names, provided that no other key could pass for one.
fn fields<'a, const N: usize>(
    object: Option<Value<'a>>,
    names: [&'static str; N],
) -> Result<[Option<Value<'a>>; N], Malformed> {
    let mut found = [None; N];
    let Some(object) = object else {
        return Ok(found);
    };
    for (key, value) in object.members() {
        if let Some((slot, _)) = found.iter_mut().zip(names).find(|(_, name)| *name == key) {
            *slot = Some(value);
        } else if let Some(name) = names.iter().find(|name| resembles(&key, name)) {
            return Err(Malformed::Lookalike(name));
        }
    }
    Ok(found)
}

fn non_null(value: Option<Value<'_>>) -> Option<Value<'_>> {
    value.filter(|value| value.kind() != Kind::Null)
}

/// The value if it is of this kind, `None` if it is absent or null, and otherwise `fault`.
fn optional<'a>(
    value: Option<Value<'a>>,
    kind: Kind,
    fault: Malformed,
) -> Result<Option<Value<'a>>, Malformed> {
    match value.map(Value::kind) {
        None | Some(Kind::Null) => Ok(None),
        Some(found) if found == kind => Ok(value),
        Some(_) => Err(fault),
    }
}

fn object<'a>(
    value: Option<Value<'a>>,
    field: &'static str,
) -> Result<Option<Value<'a>>, Malformed> {
    optional(value, Kind::Object, Malformed::Param(field, "an object"))
}

fn list<'a>(
    value: Option<Value<'a>>,
    field: &'static str,
) -> Result<impl Iterator<Item = Value<'a>>, Malformed> {
    let array = optional(value, Kind::Array, Malformed::Param(field, "a list"))?;
    Ok(array.into_iter().flat_map(Value::elements))
}

/// A name that stays the same name if a server trims it or cuts it at a control character.
fn name<'a>(value: Option<Value<'a>>, field: &'static str) -> Result<Cow<'a, str>, Malformed> {
    let trimmed = |letter: char| letter.is_whitespace() || letter == '\u{feff}';
    // A fold has no early exit, so the compiler can vectorise it.
    let is_plain_ascii = |text: &str| {
        text.bytes()
            .fold(true, |all, byte| all & matches!(byte, b' '..=b'~'))
    };
    value
        .and_then(Value::text)
        .filter(|text| (1..=MAX_NAME_BYTES).contains(&text.len()))
        .filter(|text| !text.starts_with(trimmed) && !text.ends_with(trimmed))
        .filter(|text| is_plain_ascii(text) || !text.contains(char::is_control))
        .ok_or(Malformed::Param(
            field,
            "a string of 1 to 16384 bytes, with no control character and no space at either end",
        ))
}

fn task_id(value: Value<'_>) -> Result<Value<'_>, Malformed> {
    name(Some(value), "taskId").map(|_| value)
}

fn is_id(id: Value<'_>) -> bool {
    let is_integer = id.kind() == Kind::Number && !id.raw().contains(['.', 'e', 'E']);
    (is_integer || id.kind() == Kind::String) && id.raw().len() <= MAX_ID_BYTES
}
