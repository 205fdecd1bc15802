//! The headers that repeat parts of the body. A header passes only if it says what the body says,
//! and the header that the gateway writes always passes.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderValue};
use mcp_pep_wire::json::{Kind, Value};
use mcp_pep_wire::mirror::{self, MirroredArgument};
use mcp_pep_wire::{Decimal, Message, Method, Subject};

static MIRRORED: LazyLock<MirroredArgument> = LazyLock::new(|| {
    let schema = crate::parse(r#"{"properties":{"x":{"x-mcp-header":"X"}}}"#);
    MirroredArgument::all_in(schema.root()).remove(0)
});

/// A header's value as a server reads it.
fn decoded(header: &str) -> String {
    match header
        .strip_prefix("=?base64?")
        .and_then(|rest| rest.strip_suffix("?="))
    {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).unwrap()).unwrap(),
        None => header.to_owned(),
    }
}

pub fn check_name(message: &Message<'_>, header: &str) {
    let (Method::CallTool, Subject::Tool(name)) = (message.method, &message.subject) else {
        return;
    };
    let version = message
        .version
        .as_deref()
        .unwrap_or(mirror::DEFAULT_VERSION);
    if !version.is_ascii() {
        return;
    }
    let passes = |name_header| {
        let headers = HeaderMap::from_iter([
            (mirror::PROTOCOL_VERSION.clone(), version.parse().unwrap()),
            (
                mirror::METHOD.clone(),
                HeaderValue::from_static("tools/call"),
            ),
            (mirror::NAME.clone(), name_header),
        ]);
        mirror::check(&headers, message) == Ok(version)
    };
    assert!(passes(mirror::encode(name).unwrap()));
    if header.parse().is_ok_and(passes) {
        assert_eq!(decoded(header), *name);
    }
}

pub fn check_argument(arguments: Value<'_>, header: &str) {
    let value = arguments.get("x").unwrap();
    let passes = |header: HeaderValue| {
        let headers = HeaderMap::from_iter([("mcp-param-x".parse().unwrap(), header)]);
        MIRRORED.check(&headers, Some(arguments), true).is_ok()
    };
    if let Some((_, written)) = MIRRORED.header_for(arguments) {
        let is_out_of_range = value.kind() == Kind::Number && Decimal::parse(value.raw()).is_none();
        assert_eq!(passes(written), !is_out_of_range);
    }
    if header.parse().is_ok_and(passes) {
        let stated = decoded(header);
        match value.kind() {
            Kind::Number => assert_eq!(stated.parse::<f64>(), value.raw().parse()),
            Kind::Bool => assert_eq!(stated, value.raw()),
            _ => assert_eq!(stated, value.text().unwrap()),
        }
    }
}
