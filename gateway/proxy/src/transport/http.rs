//! A server that speaks HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HOST, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::Full;
use mcp_pep_wire::mirror;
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
    /// Sent with every request.
    headers: HeaderMap,
    pub(super) pool: Arc<Pool>,
    redirect_told: AtomicBool,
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
        let (address, pool) = (
            Address::of(&url).ok_or_else(unusable)?,
            Arc::new(Pool::new(config)?),
        );
        Ok(Self {
            server: server.to_owned(),
            url,
            address,
            headers,
            pool,
            redirect_told: AtomicBool::new(false),
        })
    }

    pub(super) async fn send(
        &self,
        mut call: Outbound,
        sent: &mut bool,
    ) -> Result<Response<HttpBody>, BackendError> {
        let mut copy = Vec::new();
        let mut moved: Option<Box<(Url, Address)>> = None;
        for _ in 0..=MAX_REDIRECTS {
            let address = moved.as_ref().map_or(&self.address, |moved| &moved.1);
            let answer = self
                .pool
                .exchange(
                    |http2| self.request(&mut call, &mut copy, address, http2),
                    sent,
                )
                .await;
            let answer = answer.map_err(|cause| self.unusable(*sent, &cause))?;
            if !answer.status().is_redirection() {
                return self.checked(answer);
            }
            moved = Some(Box::new(self.redirected(
                moved.as_ref().map_or(&self.url, |moved| &moved.0),
                &answer,
            )?));
            *sent = false;
        }
        Err(self.unusable(false, "it redirects again and again"))
    }

    /// The first try leaves its headers in `copy`.
    fn request(
        &self,
        call: &mut Outbound,
        copy: &mut Vec<(HeaderName, HeaderValue)>,
        address: &Address,
        http2: bool,
    ) -> Request<Full<Bytes>> {
        // hyper keeps the map, and reads later messages into it. Only a second try needs a new one.
        let mut headers = std::mem::take(&mut call.head.headers);
        if copy.is_empty() {
            copy.reserve_exact(headers.len());
            copy.extend(
                headers
                    .iter()
                    .map(|(name, value)| (name_like(name), value.clone())),
            );
        } else {
            copy.iter()
                .for_each(|(name, value)| _ = headers.append(name, value.clone()));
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

    /// Only 307 and 308 say that the call did not run, and only this origin may see the credential.
    fn redirected(
        &self,
        from: &Url,
        answer: &Response<HttpBody>,
    ) -> Result<(Url, Address), BackendError> {
        if !matches!(
            answer.status(),
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        ) {
            return Err(self.unusable(
                true,
                &format!(
                    "it answered {}; set `url` to where the server is",
                    answer.status()
                ),
            ));
        }
        let url = answer
            .headers()
            .get(LOCATION)
            .and_then(|location| from.join(location.to_str().ok()?).ok());
        let url = url.filter(|url| url.origin() == self.url.origin());
        let found = url.and_then(|url| Address::of(&url).map(|address| (url, address)));
        let found = found.ok_or_else(|| self.unusable(false, "it redirects to another origin"))?;
        if !self.redirect_told.swap(true, Ordering::Relaxed) {
            tracing::info!(
                server = self.server,
                "the upstream redirects each call; `url` could name the final path"
            );
        }
        Ok(found)
    }

    fn checked(&self, answer: Response<HttpBody>) -> Result<Response<HttpBody>, BackendError> {
        let (status, server) = (answer.status(), self.server.as_str());
        if status == StatusCode::UNAUTHORIZED
            || (status == StatusCode::FORBIDDEN && answer.headers().contains_key(WWW_AUTHENTICATE))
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
        match answer.headers().get(CONTENT_ENCODING) {
            Some(encoding) if encoding != "identity" => {
                Err(self.unusable(true, "it compressed an answer, although asked not to"))
            }
            _ => Ok(answer),
        }
    }

    fn unusable(&self, sent: bool, cause: &str) -> BackendError {
        unusable(&self.server, sent, cause)
    }
}

/// Cloning a name that came over the wire allocates, and cloning a static one does not.
fn name_like(name: &HeaderName) -> HeaderName {
    let usual = [&mirror::PROTOCOL_VERSION, &mirror::METHOD, &mirror::NAME];
    usual
        .into_iter()
        .find(|usual| *usual == name)
        .unwrap_or(name)
        .clone()
}
