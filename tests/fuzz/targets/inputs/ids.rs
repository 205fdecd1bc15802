//! Sealed values, and the ids of sessions, events and requests.

use std::collections::HashSet;
use std::sync::LazyLock;

use http::HeaderValue;
use mcp_pep_auth::caller::Owner;
use mcp_pep_auth::keys::SealKind;
use mcp_pep_common::encoding::{hex, sha256};
use mcp_pep_policy::Policy;
use mcp_pep_policy::yaml::Source;
use mcp_pep_proxy::fuzzing as proxy;
use mcp_pep_state::access::TokenCodec;
use mcp_pep_wire::json::quoted;

use crate::keys::KEYS;

const OWNER: Owner = Owner([2; 32]);
const STRANGER: Owner = Owner([3; 32]);

/// A value opens only as it was sealed: unchanged, as the same kind and for the same owner.
pub fn check_sealing(plain: &str, suffix: &str) {
    let sealer = &KEYS.sealer;
    let plain = plain.as_bytes();
    let kind = SealKind::Task;
    let sealed = sealer.seal(kind, &OWNER, plain).unwrap();
    let encrypted = sealer.encrypt(kind, &OWNER, plain).unwrap();
    let read = |kind, owner, text: &str| {
        let opened = sealer.open(kind, owner, text.as_bytes());
        opened.or_else(|| sealer.decrypt(kind, owner, text.as_bytes()))
    };
    for text in [sealed, encrypted] {
        assert_eq!(read(kind, &OWNER, &text).unwrap(), plain);
        assert_eq!(read(kind, &STRANGER, &text), None);
        assert_eq!(read(SealKind::Event, &OWNER, &text), None);
        if !suffix.is_empty() {
            assert_eq!(read(kind, &OWNER, &(text + suffix)), None);
        }
    }
    assert_eq!(read(kind, &STRANGER, suffix), None);

    let codec = TokenCodec::new(&KEYS, "https://gateway.test", "issuer");
    assert!(codec.read_code(suffix).is_none());
    assert!(codec.read_refresh_token(suffix).is_none());
    assert!(codec.read_access_token(suffix.as_bytes()).is_none());
}

/// `set_cookies` has the value of one `Set-Cookie` header on each line.
pub fn check_session(id: &str, set_cookies: &str) {
    let set_cookies: Vec<HeaderValue> = set_cookies.lines().flat_map(str::parse).collect();
    let cookie = proxy::cookie_header(&set_cookies);
    if let Some(cookie) = &cookie {
        assert!(cookie.len() <= 2048);
        let mut names = HashSet::new();
        for pair in cookie.to_str().unwrap().split("; ") {
            let (name, _) = pair.split_once('=').unwrap();
            assert!(names.insert(name), "{name} is sent twice");
        }
    }

    if let Ok(id) = HeaderValue::from_str(id) {
        let sealed = proxy::seal_session(&KEYS.sealer, &OWNER, &id, &set_cookies).unwrap();
        let opened = proxy::open_session(&KEYS.sealer, &OWNER, &sealed);
        assert_eq!(opened, Some((id, cookie)));
    }
}

pub fn check_event_id(id: &str, client_id: &str) {
    static POLICY: LazyLock<Policy> = LazyLock::new(|| {
        let source = Source {
            name: "fuzz.yaml".into(),
            text: "rules: []".into(),
        };
        Policy::compile(&[source]).unwrap()
    });
    let sealer = &KEYS.sealer;
    let open = |sealed: &str| proxy::open_event_id(sealer, &OWNER, &POLICY, sealed.as_bytes());

    // Another version of the gateway may have sealed any text.
    open(&sealer.seal(SealKind::Event, &OWNER, id.as_bytes()).unwrap());

    if let Ok(id) = HeaderValue::from_str(id) {
        let client_id = quoted(client_id);
        let sealed = proxy::seal_event_id(sealer, &OWNER, &client_id, id.as_bytes()).unwrap();
        assert_eq!(open(&sealed), Some((client_id, id)));
    }
}

pub fn check_request_id(json: &[u8]) {
    let call_id = &hex(sha256(json))[..24];
    if let Some((range, _)) = proxy::find_upstream_id(json, call_id) {
        // The id is replaced in place, so the range must have nothing before it but white space.
        assert!(json[..range.start].trim_ascii().is_empty());
        assert!(!json[range].is_empty());
    }

    for is_integer in [false, true] {
        let id = proxy::upstream_id(call_id, is_integer);
        let answer = [id.as_bytes(), b",", json].concat();
        let found = proxy::find_upstream_id(&answer, call_id);
        assert_eq!(found, Some((0..id.len(), true)));
    }
}
