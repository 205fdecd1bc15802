//! The parsers outside the `wire` and `policy` crates. The input's first byte picks the parser. Where
//! that takes two texts, a form feed stands between them.
#![no_main]

mod addresses;
#[path = "../../../../gateway/console/src/upstream_authorization/challenge.rs"]
mod challenge;
#[expect(dead_code, reason = "only `expand` is a parser")]
#[path = "../../../../gateway/server/src/config/environment.rs"]
mod environment;
mod headers;
mod ids;
mod keys;
mod store;
mod tokens;
mod trail;
mod trail_search;
#[path = "../../../../gateway/proxy/src/transport/tunnel.rs"]
mod tunnel;
mod verifier;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&parser, bytes)) = input.split_first() else {
        return;
    };
    match parser {
        b'a' => tokens::check_authorization(bytes),
        b'b' => headers::check_browser_cookies(bytes),
        b'i' => ids::check_request_id(bytes),
        b'k' => tokens::check_key_set(bytes),
        b'p' => headers::check_proxy_response(bytes),
        b'r' => trail::check_readers(bytes),
        b'v' => verifier::check(bytes),
        _ => {
            if let Ok(text) = str::from_utf8(bytes) {
                check_text(parser, text);
            }
        }
    }
});

fn check_text(parser: u8, text: &str) {
    let (first, second) = text.split_once('\x0c').unwrap_or((text, ""));
    match parser {
        b'c' => ids::check_session(first, second),
        b'd' => tokens::check_proof(first, second),
        b'e' => check_variables(text),
        b'f' => trail_search::check(first, second),
        b'j' => tokens::check_access_token(first, second),
        b'l' => trail::check_link(first, second),
        b'n' => store::check_cluster_nodes(first, second),
        b'o' => store::check_damaged_block(first, second),
        b's' => {
            ids::check_sealing(first, second);
            ids::check_event_id(first, second);
        }
        b't' => headers::check_trace_context(first, second),
        b'u' => addresses::check_comparisons(first, second),
        b'w' => headers::check_challenge(first, second),
        b'x' => addresses::check_proxy(text),
        _ => {}
    }
}

/// A text in which each `${` is escaped expands to the text itself.
fn check_variables(text: &str) {
    environment::expand(text).ok();
    if let Some(expanded) = environment::expand(&text.replace("${", "$${")).unwrap() {
        assert_eq!(expanded, text);
    }
}
