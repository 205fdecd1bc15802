//! A request as each kind of connection writes it.

use bytes::Bytes;
use http::header::PROXY_AUTHORIZATION;
use http::{HeaderName, HeaderValue, Request};
use mcp_pep_auth::outgoing::Proxy;
use mcp_pep_wire::http1::RequestHead;
use tokio::time::Instant;

use super::address::Address;
use crate::clearance::Outbound;

pub(crate) static TIMEOUT_HEADER: HeaderName = HeaderName::from_static("x-request-timeout-ms");

/// A call and where it goes. It can be written more than once, for another try.
#[derive(Clone, Copy)]
pub(super) struct HttpRequest<'a> {
    pub(super) call: &'a Outbound,
    pub(super) address: &'a Address,
}

impl HttpRequest<'_> {
    /// The head for HTTP/1.1, to the server or to the proxy that forwards it.
    pub(super) fn http1_head(self, forwarded_by: Option<&Proxy>) -> Vec<u8> {
        let method = &self.call.head.method;
        let mut head = match forwarded_by {
            Some(_) => RequestHead::to_proxy(method, &self.address.0),
            None => RequestHead::to_server(method, &self.address.0),
        };
        let proxy_authorization = forwarded_by.and_then(Proxy::authorization);
        for (name, value) in &self.call.head.headers {
            if proxy_authorization.is_none() || name != PROXY_AUTHORIZATION {
                head.header(name, value);
            }
        }
        if let Some(authorization) = &proxy_authorization {
            head.header(&PROXY_AUTHORIZATION, authorization);
        }
        if let Some(timeout) = self.timeout() {
            head.header(&TIMEOUT_HEADER, &timeout);
        }
        head.finish(self.call.body.len())
    }

    pub(super) fn for_http2(self) -> Request<Bytes> {
        let mut request = Request::new(self.call.body.clone());
        *request.method_mut() = self.call.head.method.clone();
        *request.uri_mut() = self.address.0.clone();
        *request.headers_mut() = self.call.head.headers.clone();
        if let Some(timeout) = self.timeout() {
            request.headers_mut().insert(&TIMEOUT_HEADER, timeout);
        }
        request
    }

    /// The milliseconds that are left until the call's deadline.
    fn timeout(self) -> Option<HeaderValue> {
        let remaining = self
            .call
            .deadline?
            .saturating_duration_since(Instant::now());
        let milliseconds = u64::try_from(remaining.as_millis()).unwrap_or(u64::MAX);
        Some(milliseconds.max(1).into())
    }
}
