//! The headers that repeat parts of the body.

use http::{HeaderMap, HeaderName};
use mcp_pep_wire::Message;
use mcp_pep_wire::mirror::{self, MirroredArgument, Mismatch};

use crate::message::request;
use crate::parse;

const META: &str = r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}"#;
const VERSION: &str = "MCP-Protocol-Version: 2026-07-28";
const CALL: &str = "Mcp-Method: tools/call";

fn check(body: &str, lines: &[&str]) -> Result<String, Mismatch> {
    let mut headers = HeaderMap::new();
    for (name, value) in lines.iter().map(|line| line.split_once(": ").unwrap()) {
        headers.append(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
    }
    mirror::check(&headers, &Message::read(parse(body).root()).unwrap()).map(String::from)
}

fn modern_call(name: &str) -> String {
    request("tools/call", &format!(r#"{{"name":"{name}",{META}}}"#))
}

#[test]
fn a_stateless_request_needs_headers_that_match() {
    let cases: [(&[&str], _); 12] = [
        (
            &[VERSION, CALL, "Mcp-Name: pay"],
            Ok("2026-07-28".to_owned()),
        ),
        (
            &[VERSION, CALL, "Mcp-Name: =?base64?cGF5?="],
            Ok("2026-07-28".to_owned()),
        ),
        (
            &[CALL, "Mcp-Name: pay"],
            Err(Mismatch::Missing("MCP-Protocol-Version")),
        ),
        (
            &[VERSION, "Mcp-Name: pay"],
            Err(Mismatch::Missing("Mcp-Method")),
        ),
        (&[VERSION, CALL], Err(Mismatch::Missing("Mcp-Name"))),
        (
            &["MCP-Protocol-Version: 2025-11-25"],
            Err(Mismatch::Differs("MCP-Protocol-Version")),
        ),
        (
            &[VERSION, "Mcp-Method: tools/list"],
            Err(Mismatch::Differs("Mcp-Method")),
        ),
        (
            &[VERSION, CALL, "Mcp-Name: Pay"],
            Err(Mismatch::Differs("Mcp-Name")),
        ),
        (
            &[VERSION, CALL, "Mcp-Name: =?base64?cmVhZA==?="],
            Err(Mismatch::Differs("Mcp-Name")),
        ),
        (
            &[VERSION, CALL, "Mcp-Name: =?BASE64?cGF5?="],
            Err(Mismatch::Differs("Mcp-Name")),
        ),
        (
            &[VERSION, CALL, "Mcp-Name: pay", "Mcp-Name: pay"],
            Err(Mismatch::Repeated("Mcp-Name")),
        ),
        (
            &[VERSION, VERSION],
            Err(Mismatch::Repeated("MCP-Protocol-Version")),
        ),
    ];
    for (headers, expected) in cases {
        assert_eq!(check(&modern_call("pay"), headers), expected, "{headers:?}");
    }
    let unpadded = [VERSION, CALL, "Mcp-Name: =?base64?Y2Fmw6k?="];
    assert_eq!(
        check(&modern_call("café"), &unpadded),
        Err(Mismatch::Differs("Mcp-Name"))
    );
}

#[test]
fn a_legacy_request_needs_no_headers_but_may_not_contradict_them() {
    let call = request("tools/call", r#"{"name":"pay"}"#);
    assert_eq!(check(&call, &[]).unwrap(), "2025-03-26");
    assert_eq!(
        check(&call, &["MCP-Protocol-Version: 2025-11-25"]).unwrap(),
        "2025-11-25"
    );
    assert_eq!(
        check(&call, &["Mcp-Name: read"]),
        Err(Mismatch::Differs("Mcp-Name"))
    );
    assert_eq!(check(&call, &[VERSION]), Err(Mismatch::BodyLacksVersion));
    assert_eq!(
        check(&request("ping", "{}"), &["Mcp-Name: pay"]),
        Err(Mismatch::Differs("Mcp-Name"))
    );
    let initialize = request("initialize", r#"{"protocolVersion":"2025-06-18"}"#);
    assert_eq!(check(&initialize, &[VERSION]).unwrap(), "2025-06-18");
}

#[test]
fn an_encoded_name_passes_the_check() {
    for (name, header) in [
        ("pay", "pay"),
        ("café", "=?base64?Y2Fmw6k=?="),
        ("=?base64??=", "=?base64?PT9iYXNlNjQ/Pz0=?="),
    ] {
        assert_eq!(mirror::encode(name).unwrap(), header);
        assert!(
            check(
                &modern_call(name),
                &[VERSION, CALL, &format!("Mcp-Name: {header}")]
            )
            .is_ok()
        );
    }
}

#[test]
fn a_mirrored_number_must_be_the_same_in_every_reading() {
    let schema = parse(r#"{"properties":{"id":{"x-mcp-header":"Id"}}}"#);
    let mirrored = MirroredArgument::all_in(schema.root()).remove(0);
    for (header, body, agrees) in [
        ("42", "42.0", true),
        ("9007199254740993", "9007199254740993", true),
        ("42", "42.00000000000000000001", false),
        ("9007199254740992", "9007199254740993", false),
        ("9007199254740993", "9007199254740993.0", false),
    ] {
        let headers =
            HeaderMap::from_iter([("mcp-param-id".parse().unwrap(), header.parse().unwrap())]);
        let arguments = format!(r#"{{"id":{body}}}"#);
        let checked = mirrored.check(&headers, Some(parse(&arguments).root()), true);
        assert_eq!(checked.is_ok(), agrees, "{header} and {body}");
    }
}
