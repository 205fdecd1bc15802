//! A server that speaks HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::header::{ACCEPT_ENCODING, HOST, LOCATION, SERVER, USER_AGENT, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use mcp_pep_auth::outgoing;
use parking_lot::Mutex;
use url::{Position, Url};

use super::address::Address;
use super::dial::Failure;
use super::pool::{HttpBody, Pool};
use super::request::HttpRequest;
use super::unusable;
use crate::clearance::Outbound;
use crate::cookies;
use crate::error::{BackendError, SetupError};
use crate::not_mcp::{NotMcp, is_compressed};
use crate::settings::HttpUpstream;

static OWN_NAME: HeaderValue = HeaderValue::from_static(outgoing::USER_AGENT);
const MAX_REDIRECTS: usize = 3;

pub(super) struct HttpTransport {
    server: String,
    pub(super) url: Url,
    address: Address,
    host: HeaderValue,
    /// These are sent with every request.
    headers: HeaderMap,
    pub(super) pool: Arc<Pool>,
    has_logged_redirect: AtomicBool,
    /// Why a request last got no response. Callers are not told this, and operators are.
    pub(super) last_failure: Mutex<Option<String>>,
}

impl HttpTransport {
    pub(super) fn new(server: &str, config: &HttpUpstream) -> Result<Self, SetupError> {
        let url = config.url.clone();
        let unusable = || SetupError::Url(server.to_owned());
        let mut headers = config.headers.clone();
        let host = match headers.remove(HOST) {
            Some(host) => host,
            None => HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort])
                .map_err(|_| unusable())?,
        };
        // A compressed answer could not be filtered.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let address = Address::new(&url, &host).ok_or_else(unusable)?;
        let pool = Arc::new(Pool::new(config)?);
        Ok(Self {
            server: server.to_owned(),
            url,
            address,
            host,
            headers,
            pool,
            has_logged_redirect: AtomicBool::new(false),
            last_failure: Mutex::default(),
        })
    }

    pub(super) async fn send(
        &self,
        mut call: Outbound,
        sent: &mut bool,
    ) -> Result<Response<HttpBody>, BackendError> {
        self.add_own_headers(&mut call.head.headers);
        let mut redirect: Option<Box<(Url, Address)>> = None;
        if let Some(query) = &call.head.query {
            redirect = Some(Box::new(self.target_with_query(query)?));
        }
        let mut redirects = 0;
        loop {
            let (url, address) = match redirect.as_deref() {
                Some((url, address)) => (url, address),
                None => (&self.url, &self.address),
            };
            let request = HttpRequest {
                call: &call,
                address,
            };
            let response = self.pool.send(request, sent).await;
            let response = response.map_err(|failure| self.failed(*sent, failure))?;
            if !response.status().is_redirection() {
                return self.check_response(response);
            }
            if redirects == MAX_REDIRECTS {
                return Err(self.refuse(&response));
            }
            redirects += 1;
            redirect = Some(Box::new(self.redirect_target(url, &response)?));
            *sent = false;
        }
    }

    /// Opens a connection, with TLS where the URL has it, and sends nothing.
    pub(super) async fn connect(&self) -> Result<(), String> {
        match self.pool.dialer.dial().await {
            Ok(_) => Ok(()),
            Err(Failure::Other(cause)) => Err(self.describe_failure(&cause)),
            Err(Failure::ProxyRefused(status)) => Err(NotMcp::from_proxy(status).to_string()),
        }
    }

    /// Names only the origin, since a URL's path or query may hold a secret.
    fn describe_failure(&self, cause: &str) -> String {
        let origin = self.url.origin().ascii_serialization();
        format!("{origin} gave no usable answer: {cause}")
    }

    fn add_own_headers(&self, headers: &mut HeaderMap) {
        for (name, value) in &self.headers {
            cookies::set_header(headers, name, value.clone());
        }
        // `headers` or `pass_headers` may have set another.
        headers
            .entry(USER_AGENT)
            .or_insert_with(|| OWN_NAME.clone());
    }

    fn target_with_query(&self, query: &str) -> Result<(Url, Address), BackendError> {
        let mut url = self.url.clone();
        match self.url.query() {
            None | Some("") => url.set_query(Some(query)),
            Some(own) => url.set_query(Some(&format!("{own}&{query}"))),
        }
        let address = Address::new(&url, &self.host)
            .ok_or_else(|| self.unusable(false, "its URL is too long with the caller's query"))?;
        Ok((url, address))
    }

    /// Only 307 and 308 say that the call did not run, and only this origin may see the credential.
    fn redirect_target(
        &self,
        from: &Url,
        response: &Response<HttpBody>,
    ) -> Result<(Url, Address), BackendError> {
        let may_have_run = NotMcp::of(response.status(), response.headers()).sent;
        let target = || {
            let location = response.headers().get(LOCATION)?.to_str().ok()?;
            let url = from.join(location).ok()?;
            let address = Address::new(&url, &self.host)?;
            // Under a `Host` override, the server names itself by that host.
            let is_same_server = url.origin() == self.url.origin() || address.has_origin_of(&url);
            (is_same_server && !may_have_run).then_some((url, address))
        };
        let found = target().ok_or_else(|| self.refuse(response))?;
        if !self.has_logged_redirect.swap(true, Ordering::Relaxed) {
            tracing::info!(
                server = self.server,
                "the upstream redirects each call; `url` could name the final path"
            );
        }
        Ok(found)
    }

    fn refuse(&self, response: &Response<HttpBody>) -> BackendError {
        let answer = NotMcp::of(response.status(), response.headers());
        answer.log(&self.server, response.headers().get(SERVER));
        BackendError::NotMcp(answer)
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
            tracing::warn!(server, %status, "the upstream refused the gateway's credential; for a minted token, it must trust the gateway's key set and audience");
            return Err(BackendError::CredentialRefused);
        }
        if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED && self.pool.dialer.proxy().is_some()
        {
            return Err(self.failed(false, Failure::ProxyRefused(status)));
        }
        if status == StatusCode::MISDIRECTED_REQUEST {
            tracing::warn!(
                server,
                "the upstream answered 421: add the host in `url` to its allowed hosts, or set `Host` under `headers`"
            );
        }
        if is_compressed(response.headers()) {
            return Err(self.refuse(&response));
        }
        Ok(response)
    }

    fn failed(&self, sent: bool, failure: Failure) -> BackendError {
        let status = match failure {
            Failure::Other(cause) => return self.unusable(sent, &cause),
            Failure::ProxyRefused(status) => status,
        };
        let proxy = self.pool.dialer.proxy();
        let cause = proxy.map(|proxy| proxy.describe_refusal(status));
        tracing::warn!(
            server = self.server,
            cause,
            "the upstream cannot be reached"
        );
        BackendError::NotMcp(NotMcp::from_proxy(status))
    }

    fn unusable(&self, sent: bool, cause: &str) -> BackendError {
        *self.last_failure.lock() = Some(self.describe_failure(cause));
        unusable(&self.server, sent, cause)
    }
}
