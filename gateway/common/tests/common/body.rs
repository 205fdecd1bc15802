//! Response bodies.

use std::future::poll_fn;
use std::pin::Pin;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use http_body::Body as _;
use mcp_pep_common::net::{is_event_stream, json_response};

#[tokio::test]
async fn a_buffered_body_is_one_frame_of_known_length() {
    let response = json_response(StatusCode::FORBIDDEN, "{}");
    assert_eq!(response.status(), StatusCode::FORBIDDEN);
    assert_eq!(response.headers()[CONTENT_TYPE], "application/json");

    let mut body = response.into_body();
    assert_eq!(body.size_hint().exact(), Some(2));
    let frame = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await;
    assert_eq!(frame.unwrap().unwrap().into_data().unwrap(), "{}");
    assert!(body.is_end_stream());
    assert!(
        poll_fn(|cx| Pin::new(&mut body).poll_frame(cx))
            .await
            .is_none()
    );
}

#[test]
fn an_event_stream_is_recognised_anywhere_in_the_content_type() {
    let mut headers = HeaderMap::new();
    assert!(!is_event_stream(&headers));
    for (content_type, expected) in [
        ("text/event-stream", true),
        ("Text/Event-Stream; charset=utf-8", true),
        ("application/json; x=text/event-stream", true),
        ("application/json", false),
    ] {
        headers.insert(CONTENT_TYPE, content_type.parse().unwrap());
        assert_eq!(is_event_stream(&headers), expected, "{content_type}");
    }
}
