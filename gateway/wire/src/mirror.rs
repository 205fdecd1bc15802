//! The headers that repeat parts of the body. The body decides; the headers must agree with it.

use std::borrow::Cow;
use std::cmp::Ordering;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::json::{Kind, Value};
pub use crate::version::{
    DEFAULT_VERSION, FIRST_STATELESS, KNOWN_VERSIONS, LAST_WITH_SESSIONS, is_stateless,
};
use crate::{Decimal, Message, Method, Subject};

pub static PROTOCOL_VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub static SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub static METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub static NAME: HeaderName = HeaderName::from_static("mcp-name");

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("The {0} header is missing.")]
    Missing(&'static str),
    #[error("The {0} header is sent twice.")]
    Repeated(&'static str),
    #[error("The {0} header does not match the body.")]
    Differs(&'static str),
    #[error("`params._meta` lacks `io.modelcontextprotocol/protocolVersion`.")]
    BodyLacksVersion,
}

/// The version in a request's header, if it has one.
pub fn stated_version(headers: &HeaderMap) -> Result<Option<&str>, Mismatch> {
    single_header(headers, &PROTOCOL_VERSION, "MCP-Protocol-Version")
}

/// Checks the headers against `message`, and returns the protocol version that it speaks.
pub fn check<'a>(headers: &'a HeaderMap, message: &'a Message<'_>) -> Result<&'a str, Mismatch> {
    let in_header = stated_version(headers)?;
    let in_body = message.version.as_deref();
    let proposes = message.method == Method::Initialize;
    let stateless = !proposes
        && message.id.is_some()
        && (in_body.is_some() || in_header.is_some_and(is_stateless));
    let version = match (in_header, in_body) {
        (_, Some(proposed)) if proposes => proposed,
        (Some(header), Some(body)) if header != body => {
            return Err(Mismatch::Differs("MCP-Protocol-Version"));
        }
        (None, _) if stateless => return Err(Mismatch::Missing("MCP-Protocol-Version")),
        (_, None) if stateless => return Err(Mismatch::BodyLacksVersion),
        _ => in_header.or(in_body).unwrap_or(DEFAULT_VERSION),
    };
    let required = stateless && is_stateless(version);
    check_method(headers, message, required)?;
    check_name(headers, message, required)?;
    Ok(version)
}

fn check_method(
    headers: &HeaderMap,
    message: &Message<'_>,
    required: bool,
) -> Result<(), Mismatch> {
    match single_header(headers, &METHOD, "Mcp-Method")? {
        None if required => Err(Mismatch::Missing("Mcp-Method")),
        Some(method) if method != message.method_name => Err(Mismatch::Differs("Mcp-Method")),
        _ => Ok(()),
    }
}

fn check_name(headers: &HeaderMap, message: &Message<'_>, required: bool) -> Result<(), Mismatch> {
    let name = match &message.subject {
        Subject::Tool(name)
        | Subject::Prompt(name)
        | Subject::Resource(name)
        | Subject::Task(name) => Some(name),
        _ => None,
    };
    match single_header(headers, &NAME, "Mcp-Name")? {
        // The Skills extension asks for no name header.
        None if required && name.is_some() && !message.method.is_of_skills() => {
            Err(Mismatch::Missing("Mcp-Name"))
        }
        // An extension defines for itself what its name header mirrors.
        Some(_) if message.method == Method::Extension => Ok(()),
        Some(header) if name.is_none() || decode(header).as_ref() != name => {
            Err(Mismatch::Differs("Mcp-Name"))
        }
        _ => Ok(()),
    }
}

/// An argument that a tool's schema has clients repeat in an `Mcp-Param-*` header.
#[derive(Debug, PartialEq, Eq)]
pub struct MirroredArgument {
    header: HeaderName,
    keys: Vec<String>,
}

impl MirroredArgument {
    /// Every property of `schema`, at any depth, that has an `x-mcp-header`.
    pub fn all_in(schema: Value<'_>) -> Vec<Self> {
        let mut all = Vec::new();
        let Some(properties) = schema.get("properties") else {
            return all;
        };
        for (key, property) in properties.members() {
            if let Some(name) = property.get("x-mcp-header").and_then(Value::text)
                && let Ok(header) = format!("mcp-param-{name}").parse()
            {
                all.push(Self {
                    header,
                    keys: vec![key.to_string()],
                });
            }
            for mut nested in Self::all_in(property) {
                nested.keys.insert(0, key.to_string());
                all.push(nested);
            }
        }
        all
    }

    /// The header that a client sends with these arguments, if it sends one.
    pub fn header_for(&self, arguments: Value<'_>) -> Option<(HeaderName, HeaderValue)> {
        let value = arguments.at(&self.keys)?;
        let text = match value.kind() {
            Kind::String => value.text()?,
            Kind::Number | Kind::Bool => value.raw().into(),
            Kind::Null | Kind::Array | Kind::Object => return None,
        };
        Some((self.header.clone(), encode(&text)?))
    }

    /// Checks the header against the argument. Only the stateless protocol requires the header, but
    /// in every version a header that is sent must match.
    pub fn check(
        &self,
        headers: &HeaderMap,
        arguments: Option<Value<'_>>,
        required: bool,
    ) -> Result<(), Mismatch> {
        const DISPLAY_NAME: &str = "Mcp-Param-*";
        let value = arguments
            .and_then(|arguments| arguments.at(&self.keys))
            .filter(|value| value.kind() != Kind::Null);
        let Some(header) = single_header(headers, &self.header, DISPLAY_NAME)? else {
            if required && value.is_some() {
                return Err(Mismatch::Missing(DISPLAY_NAME));
            }
            return Ok(());
        };
        if let Some(value) = value
            && let Some(header) = decode(header)
            && header_equals(&header, value)
        {
            return Ok(());
        }
        Err(Mismatch::Differs(DISPLAY_NAME))
    }
}

fn header_equals(header: &str, value: Value<'_>) -> bool {
    match value.kind() {
        Kind::Number => match (Decimal::parse(header), Decimal::parse(value.raw())) {
            (Some(stated), Some(sent)) => stated.compare(&sent, Ordering::is_eq) == Some(true),
            _ => false,
        },
        Kind::Bool => header == value.raw(),
        _ => value.text().as_deref() == Some(header),
    }
}

/// The value of a header that may be sent at most once.
fn single_header<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
    display_name: &'static str,
) -> Result<Option<&'a str>, Mismatch> {
    let mut values = headers.get_all(name).into_iter();
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(value), None) => value
            .to_str()
            .map(Some)
            .map_err(|_| Mismatch::Differs(display_name)),
        (Some(_), Some(_)) => Err(Mismatch::Repeated(display_name)),
    }
}

fn base64_payload(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

fn decode(value: &str) -> Option<Cow<'_, str>> {
    let Some(encoded) = base64_payload(value) else {
        return Some(Cow::Borrowed(value));
    };
    let bytes = STANDARD.decode(encoded).ok()?;
    String::from_utf8(bytes).ok().map(Cow::Owned)
}

/// `name` as the value of an `Mcp-Name` header.
pub fn encode(name: &str) -> Option<HeaderValue> {
    if name.bytes().all(|byte| byte.is_ascii_graphic()) && base64_payload(name).is_none() {
        HeaderValue::from_str(name).ok()
    } else {
        HeaderValue::try_from(format!("=?base64?{}?=", STANDARD.encode(name))).ok()
    }
}
