//! A request's body, parsed, and what an answer to it must echo.

use bytes::Bytes;
use compact_str::CompactString;
use mcp_pep_policy::{Target, Uri};
use mcp_pep_wire::json::{self, Depth, Document, ObjectWriter, Value};
use mcp_pep_wire::{Malformed, Message, Method, Subject};

/// A body that is strict JSON.
pub(crate) struct JsonBody<'a> {
    bytes: &'a Bytes,
    document: Document<'a>,
}

/// A JSON-RPC message, tied to the bytes that it was read from. Only [`JsonBody`] makes one.
pub(crate) struct ParsedMessage<'a> {
    bytes: &'a Bytes,
    root: Value<'a>,
    message: Message<'a>,
    /// The resource that the message names, if its URI is valid.
    uri: Option<Uri>,
}

impl<'a> JsonBody<'a> {
    pub(crate) fn parse(bytes: &'a Bytes, max_depth: usize) -> Result<Self, json::Error> {
        Self::parse_to(bytes, Depth::whole(max_depth))
    }

    pub(crate) fn parse_to(bytes: &'a Bytes, depth: Depth) -> Result<Self, json::Error> {
        let document = Document::parse(bytes, depth)?;
        Ok(Self { bytes, document })
    }

    /// The memory that the body and its index take.
    pub(crate) fn size(&self) -> usize {
        self.document.size()
    }

    pub(crate) fn root(&self) -> Value<'_> {
        self.document.root()
    }

    pub(crate) fn message(&self) -> Result<ParsedMessage<'_>, Malformed> {
        let root = self.root();
        let message = Message::read(root)?;
        let uri = match &message.subject {
            Subject::Resource(uri) => Uri::parse(uri).ok(),
            _ => None,
        };
        Ok(ParsedMessage {
            bytes: self.bytes,
            root,
            message,
            uri,
        })
    }
}

impl<'a> ParsedMessage<'a> {
    pub(crate) fn bytes(&self) -> &Bytes {
        self.bytes
    }

    pub(crate) fn root(&self) -> Value<'a> {
        self.root
    }

    /// What the policy's rules are matched against, if the message names any such thing.
    pub(crate) fn target(&self) -> Option<Target<'_>> {
        match (&self.subject, &self.uri) {
            (Subject::Tool(name), _) => Some(Target::Tool(name)),
            (Subject::Prompt(name), _) => Some(Target::Prompt(name)),
            (_, Some(uri)) => Some(Target::Resource(uri)),
            _ if self.method == Method::Extension => Some(Target::Method(&self.method_name)),
            _ => None,
        }
    }
}

impl<'a> std::ops::Deref for ParsedMessage<'a> {
    type Target = Message<'a>;

    fn deref(&self) -> &Message<'a> {
        &self.message
    }
}

/// What is known of the request that is being answered.
#[derive(Clone, Debug, Default)]
pub(crate) struct RequestInfo {
    pub(crate) call_id: CompactString,
    /// This is spelled as the client sent it.
    pub(crate) id: Option<CompactString>,
    pub(crate) method: Option<Method>,
    pub(crate) stateless: bool,
    pub(crate) used_dpop: bool,
    /// The token's scopes, where a challenge to step up must name them too.
    pub(crate) held_scopes: Vec<String>,
    /// A legacy call that expects a task in return, and so cannot take a tool's result.
    pub(crate) wants_task: bool,
}

impl RequestInfo {
    /// Whether the request is a notification or a reply, which gets no answer.
    pub(crate) fn is_one_way(&self) -> bool {
        self.method.is_some() && self.id.is_none()
    }

    /// A result that the gateway gives in the server's place.
    pub(crate) fn result(&self, mut result: ObjectWriter) -> String {
        if self.stateless {
            result.text("resultType", "complete");
        }
        self.envelope("result", result)
    }

    pub(crate) fn envelope(&self, key: &str, content: ObjectWriter) -> String {
        let mut message = ObjectWriter::default();
        message
            .text("jsonrpc", "2.0")
            .json("id", self.id.as_deref().unwrap_or("null"))
            .object(key, content);
        message.finish()
    }
}
