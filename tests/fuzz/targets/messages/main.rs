//! What is done with a message once it is parsed, and with the values in it. The input is a text or
//! JSON. If it has a form feed, the part after that is the value of a header.
#![no_main]

mod arguments;
mod claims;
mod decimals;
#[path = "../fixture.rs"]
mod fixture;
mod headers;
mod json;
mod translation;

use mcp_pep_wire::Message;
use mcp_pep_wire::json::{Depth, Document, quoted};

const DEPTH: Depth = Depth::whole(32);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    json::check_stream(bytes);
    let Ok(input) = str::from_utf8(bytes) else {
        return;
    };
    let (text, header) = input.split_once('\x0c').unwrap_or((input, ""));
    decimals::check(input);
    if Document::parse_response(text.as_bytes(), DEPTH).is_ok() {
        translation::check_answer(text);
        translation::check_answer(&format!(r#"{{"result":{text}}}"#));
    }
    let Ok(document) = Document::parse(text.as_bytes(), DEPTH) else {
        return check_argument(&quoted(text), header);
    };
    json::check_document(&document);
    claims::check(&document);
    check_argument(text, header);
    check_request(text, header);
    for method in ["tools/call", "initialize"] {
        let request = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{text}}}"#);
        check_request(&request, header);
    }
});

fn check_argument(json: &str, header: &str) {
    let arguments = parse(&format!(r#"{{"x":{json}}}"#));
    arguments::check(arguments.root());
    headers::check_argument(arguments.root(), header);
}

fn check_request(json: &str, header: &str) {
    let request = parse(json);
    if let Ok(message) = Message::read(request.root()) {
        headers::check_name(&message, header);
        translation::check_request(request.root(), &message);
    }
}

/// Parses a text that must be strict JSON.
#[track_caller]
fn parse(json: &str) -> Document<'static> {
    match Document::parse(json.as_bytes(), Depth::whole(Depth::MAX)) {
        Ok(document) => document.into_owned(),
        Err(error) => panic!("{error} in {json}"),
    }
}
