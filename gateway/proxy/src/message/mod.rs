//! A request's body, parsed.

mod request_info;

use bytes::Bytes;
use mcp_pep_policy::{Target, Uri};
use mcp_pep_wire::json::{self, Depth, Document, Value};
use mcp_pep_wire::{Malformed, Message, Method, Subject};

pub(crate) use request_info::RequestInfo;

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
