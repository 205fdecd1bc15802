//! Answering `initialize` and `server/discover` for all members together.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcp_pep_wire::json::{Document, ObjectWriter, Value};
use mcp_pep_wire::mirror;
use mcp_pep_wire::translate::{SERVER_INFO, TASKS_EXTENSION};
use serde_json::json;

use super::client::Client;
use super::link::{Link, Revision};
use super::negotiate;
use super::own_answer::OwnAnswer;
use crate::backend::{ListKind, ProtocolFeature};
use crate::endpoint::Member;
use crate::refusal::Refusal;
use crate::settings::PREFIX_SEPARATOR;

/// Among several members, one that takes longer than this adds no instructions to a handshake.
const INSTRUCTIONS_TIMEOUT: Duration = Duration::from_millis(300);

/// What one member adds to the handshake.
struct Description {
    capabilities: serde_json::Value,
    instructions: Option<String>,
    /// The JSON of its `serverInfo`.
    info: Option<String>,
}

pub(super) async fn initialize(client: &Arc<Client>) -> Result<OwnAnswer, Refusal> {
    let session = client.session.as_ref().ok_or(Refusal::UnknownMethod)?;
    let id = client
        .new_session_id
        .clone()
        .ok_or(Refusal::UnknownSession)?;
    let (mut result, info) = describe_all(client).await;
    result
        .text("protocolVersion", &session.version)
        .json("serverInfo", &info);
    Ok(OwnAnswer::NewSession(client.request.result(result), id))
}

pub(super) async fn discover(client: &Arc<Client>) -> OwnAnswer {
    let (mut result, info) = describe_all(client).await;
    let mut meta = ObjectWriter::default();
    meta.json(SERVER_INFO, &info);
    let mut newest_first = mirror::KNOWN_VERSIONS;
    newest_first.reverse();
    result
        .texts("supportedVersions", &newest_first)
        .number("ttlMs", 0)
        .text("cacheScope", "private")
        .object("_meta", meta);
    OwnAnswer::Message(client.request.result(result))
}

/// Returns the capabilities and instructions, and the JSON of the endpoint's `serverInfo`.
async fn describe_all(client: &Arc<Client>) -> (ObjectWriter, String) {
    let members: Vec<_> = client.members().collect();
    let descriptions = join_all(members.iter().map(|member| describe(client, member))).await;
    let is_alone = client.members.has_only_one();

    // Members come and go, so an endpoint of several may always come to have any list.
    let mut capabilities = if is_alone {
        json!({})
    } else {
        common_capabilities()
    };
    let mut instructions = Vec::new();
    let name = &client.context.endpoint.settings.name;
    let mut info = json!({ "name": name, "version": env!("CARGO_PKG_VERSION") }).to_string();
    for (member, description) in members.iter().zip(descriptions) {
        merge(&mut capabilities, description.capabilities);
        if let Some(text) = description.instructions.filter(|text| !text.is_empty()) {
            instructions.push(under_heading(member, text, is_alone));
        }
        if is_alone && let Some(own) = description.info {
            info = own;
        }
    }
    for kind in ListKind::ALL {
        if let Some(serde_json::Value::Object(list)) = capabilities.get_mut(kind.name()) {
            list.insert("listChanged".into(), true.into());
        }
    }
    let mut result = ObjectWriter::default();
    result.json("capabilities", &capabilities.to_string());
    if !instructions.is_empty() {
        result.text("instructions", &instructions.join("\n\n"));
    }
    (result, info)
}

fn under_heading(member: &Member, text: String, is_alone: bool) -> String {
    match member.settings.prefix.as_str() {
        "" if is_alone => text,
        "" => format!("# {}\n\n{text}", member.name()),
        prefix => format!(
            "# {prefix}\n\nThe names of this server's tools and prompts begin with `{prefix}{PREFIX_SEPARATOR}`.\n\n{text}"
        ),
    }
}

async fn describe(client: &Arc<Client>, member: &Arc<Member>) -> Description {
    let is_alone = client.members.has_only_one();
    let pins = member.backend().pins.as_ref();
    // A handshake starts no process that a list would not, and needs no server whose text is pinned.
    let is_pinned = pins.is_some();
    let is_asked = if is_alone {
        !(is_pinned && member.is_stdio())
    } else {
        !is_pinned && !member.is_stdio() && !member.is_unused()
    };
    let timeout = if is_alone {
        client.members.list_timeout
    } else {
        INSTRUCTIONS_TIMEOUT
    };
    let mut description = None;
    if is_asked || Link::if_in_session(client, member).is_some() {
        let asking = tokio::time::timeout(timeout, ask(client, member));
        description = asking.await.ok().flatten();
    }
    description.unwrap_or_else(|| Description {
        capabilities: assumed_capabilities(client, member),
        instructions: pins.and_then(|pins| pins.instructions().map(String::from)),
        info: None,
    })
}

async fn ask(client: &Arc<Client>, member: &Arc<Member>) -> Option<Description> {
    let link = Link::open(client, member).await.ok()?;
    let handshake: Arc<Document<'static>> = match &link.revision {
        Revision::Session(_, session) => session.handshake.clone()?,
        _ => {
            let answer = negotiate::discover(&link, client.members.list_timeout)
                .await
                .ok()?;
            Arc::new(answer.document)
        }
    };
    let result = handshake.root().get("result")?;
    let mut capabilities: serde_json::Value =
        serde_json::from_str(result.get("capabilities")?.raw()).ok()?;
    if link.is_translated() {
        capabilities.as_object_mut()?.remove("tasks");
        if let Some(serde_json::Value::Object(extensions)) = capabilities.get_mut("extensions") {
            extensions.remove(TASKS_EXTENSION);
        }
    }
    if member.is_shared()
        && !link.is_stateless()
        && let Some(serde_json::Value::Object(resources)) = capabilities.get_mut("resources")
    {
        resources.remove("subscribe");
    }
    let info = result
        .get("serverInfo")
        .or(result.at(&["_meta", SERVER_INFO]));
    Some(Description {
        capabilities,
        instructions: result
            .get("instructions")
            .and_then(Value::text)
            .map(String::from),
        info: info.map(|info| info.raw().to_owned()),
    })
}

fn common_capabilities() -> serde_json::Value {
    json!({
        "tools": {},
        "prompts": {},
        "resources": { "subscribe": true },
        "completions": {},
        "logging": {},
    })
}

/// A member that was not asked may have anything, and tasks too unless it is of the other revision.
fn assumed_capabilities(client: &Client, member: &Member) -> serde_json::Value {
    let (revision, tasks) = match client.session {
        Some(_) => (
            ProtocolFeature::Sessions,
            json!({ "tasks": { "list": {}, "cancel": {}, "requests": { "tools": { "call": {} } } } }),
        ),
        None => (
            ProtocolFeature::Stateless,
            json!({ "extensions": { TASKS_EXTENSION: {} } }),
        ),
    };
    let mut capabilities = common_capabilities();
    if member.backend().observed.has(revision) != Some(false) {
        merge(&mut capabilities, tasks);
    }
    capabilities
}

/// The endpoint has whatever any member has.
fn merge(all: &mut serde_json::Value, more: serde_json::Value) {
    use serde_json::Value::{Bool, Null, Object};
    match (all, more) {
        (Object(all), Object(more)) => {
            for (key, value) in more.into_iter().filter(|(_, value)| !value.is_null()) {
                merge(all.entry(key).or_insert(Null), value);
            }
        }
        (lacking @ (Null | Bool(false)), more) => *lacking = more,
        _ => {}
    }
}
