//! A server that speaks HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HOST, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::Full;

use tokio::time::Instant;
use url::{Position, Url};

use super::connection::HttpBody;
use super::pool::Pool;
use super::{TIMEOUT_HEADER, unusable};
use crate::clearance::Outbound;
use crate::error::{BackendError, SetupError};
use crate::settings::HttpUpstream;

const MAX_REDIRECTS: usize = 3;

pub(super) struct HttpTransport {
    server: String,
    pub(super) url: Url,
    address: Address,
    /// These are sent with every request.
    headers: HeaderMap,
    pub(super) pool: Arc<Pool>,
    has_logged_redirect: AtomicBool,
}

/// A request's target, as HTTP/1 and HTTP/2 write it.
#[derive(Clone)]
struct Address {
    path: Uri,
    whole: Uri,
}

impl Address {
    fn of(url: &Url) -> Option<Self> {
        Some(Self {
            path: url[Position::BeforePath..Position::AfterQuery]
                .parse()
                .ok()?,
            whole: url[..Position::AfterQuery].parse().ok()?,
        })
    }
}

impl HttpTransport {
    pub(super) fn new(server: &str, config: &HttpUpstream) -> Result<Self, SetupError> {
        let url = config.url.clone();
        let unusable = || SetupError::Url(server.to_owned());
        let mut headers = config.headers.clone();
        let host = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort])
            .map_err(|_| unusable())?;
        headers.entry(HOST).or_insert(host);
        // A compressed answer could not be filtered.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let address = Address::of(&url).ok_or_else(unusable)?;
        let pool = Arc::new(Pool::new(config)?);
        Ok(Self {
            server: server.to_owned(),
            url,
            address,
            headers,
            pool,
            has_logged_redirect: AtomicBool::new(false),
        })
    }

    pub(super) async fn send(
        &self,
        mut call: Outbound,
        sent: &mut bool,
    ) -> Result<Response<HttpBody>, BackendError> {
        let mut saved_headers = Vec::new();
        let mut redirect: Option<Box<(Url, Address)>> = None;
        if let Some(query) = &call.head.query {
            redirect = Some(Box::new(self.target_with_query(query)?));
        }
        for _ in 0..=MAX_REDIRECTS {
            let (url, address) = match redirect.as_deref() {
                Some((url, address)) => (url, address),
                None => (&self.url, &self.address),
            };
            let build = |http2| self.request(&mut call, &mut saved_headers, address, http2);
            let response = self.pool.send(build, sent).await;
            let response = response.map_err(|cause| self.unusable(*sent, &cause))?;
            if !response.status().is_redirection() {
                return self.check_response(response);
            }
            redirect = Some(Box::new(self.redirect_target(url, &response)?));
            *sent = false;
        }
        Err(self.unusable(false, "it redirects again and again"))
    }

    /// The first try leaves a copy of its headers in `saved_headers`, for any later one.
    fn request(
        &self,
        call: &mut Outbound,
        saved_headers: &mut Vec<(HeaderName, HeaderValue)>,
        address: &Address,
        http2: bool,
    ) -> Request<Full<Bytes>> {
        // hyper keeps the map, and reads later messages into it. Only a second try needs a new one.
        let mut headers = std::mem::take(&mut call.head.headers);
        if saved_headers.is_empty() {
            saved_headers.reserve_exact(headers.len());
            for (name, value) in &headers {
                saved_headers.push((name.clone(), value.clone()));
            }
        } else {
            for (name, value) in saved_headers.iter() {
                headers.append(name, value.clone());
            }
        }
        for (name, value) in &self.headers {
            headers.insert(name, value.clone());
        }
        if let Some(deadline) = call.deadline {
            let remaining = deadline
                .saturating_duration_since(Instant::now())
                .as_millis()
                .max(1);
            headers.insert(
                &TIMEOUT_HEADER,
                u64::try_from(remaining).unwrap_or(u64::MAX).into(),
            );
        }
        let authority = || address.whole.authority().map(|own| own.as_str().as_bytes());
        if http2 && headers.get(HOST).map(HeaderValue::as_bytes) == authority() {
            headers.remove(HOST);
        }
        let mut request = Request::new(Full::new(call.body.clone()));
        *request.method_mut() = call.head.method.clone();
        *request.headers_mut() = headers;
        *request.uri_mut() = if http2 {
            address.whole.clone()
        } else {
            address.path.clone()
        };
        request
    }

    fn target_with_query(&self, query: &str) -> Result<(Url, Address), BackendError> {
        let mut url = self.url.clone();
        match self.url.query() {
            None | Some("") => url.set_query(Some(query)),
            Some(own) => url.set_query(Some(&format!("{own}&{query}"))),
        }
        let address = Address::of(&url)
            .ok_or_else(|| self.unusable(false, "its URL is too long with the caller's query"))?;
        Ok((url, address))
    }

    /// Only 307 and 308 say that the call did not run, and only this origin may see the credential.
    fn redirect_target(
        &self,
        from: &Url,
        response: &Response<HttpBody>,
    ) -> Result<(Url, Address), BackendError> {
        let status = response.status();
        if status != StatusCode::TEMPORARY_REDIRECT && status != StatusCode::PERMANENT_REDIRECT {
            let cause = format!("it answered {status}; set `url` to where the server is");
            return Err(self.unusable(true, &cause));
        }
        let target = || {
            let location = response.headers().get(LOCATION)?.to_str().ok()?;
            let url = from.join(location).ok()?;
            let address = Address::of(&url)?;
            (url.origin() == self.url.origin()).then_some((url, address))
        };
        let found =
            target().ok_or_else(|| self.unusable(false, "it redirects to another origin"))?;
        if !self.has_logged_redirect.swap(true, Ordering::Relaxed) {
            tracing::info!(
                server = self.server,
                "the upstream redirects each call; `url` could name the final path"
            );
        }
        Ok(found)
    }

    fn check_response(
        &self,
        response: Response<HttpBody>,
    ) -> Result<Response<HttpBody>, BackendError> {
        let status = response.status();
        let server = self.server.as_str();
        if status == StatusCode::UNAUTHORIZED
            || (status == StatusCode::FORBIDDEN
                && response.headers().contains_key(WWW_AUTHENTICATE))
        {
            tracing::warn!(server, %status, "the upstream refused the gateway's credential; it must trust the gateway's key set and audience");
            return Err(BackendError::CredentialRefused);
        }
        if status == StatusCode::MISDIRECTED_REQUEST {
            tracing::warn!(
                server,
                "the upstream answered 421: add the host in `url` to its allowed hosts, or set `Host` under `headers`"
            );
        }
        match response.headers().get(CONTENT_ENCODING) {
            Some(encoding) if encoding != "identity" => {
                Err(self.unusable(true, "it compressed an answer, although asked not to"))
            }
            _ => Ok(response),
        }
    }

    fn unusable(&self, sent: bool, cause: &str) -> BackendError {
        unusable(&self.server, sent, cause)
    }
}
