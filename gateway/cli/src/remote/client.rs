//! The client of the console's API, with the options that all remote commands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use mcp_pep_auth::outgoing::{Proxy, ProxySetting, USER_AGENT};
use mcp_pep_server::operator_token;
use mcp_pep_wire::visible;
use reqwest::header::{HeaderMap, LINK};
use reqwest::{Certificate, Client, Identity, Response, StatusCode, Url};
use serde_json::Value;

use super::members::text;

const NO_ANSWER: &str = "the gateway did not answer, so the change may or may not have been made";

#[derive(Args)]
#[command(next_help_heading = "Gateway (with a token for <URL>/console in MCP_PEP_TOKEN)")]
pub(super) struct Remote {
    /// The gateway's public URL
    #[arg(
        long,
        global = true,
        env = "MCP_PEP_URL",
        default_value = "http://127.0.0.1:8080"
    )]
    url: Url,
    /// Trust the CA certificates in this PEM file, instead of the system's
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A client certificate and its key, in one PEM file
    #[arg(long, global = true, value_name = "FILE")]
    identity_file: Option<PathBuf>,
    /// Print one JSON object per line
    #[arg(long, global = true)]
    pub(super) json: bool,
}

impl Remote {
    fn client(&self, proxy: Option<&Proxy>) -> anyhow::Result<Client> {
        let read = |path: &PathBuf| {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        let mut builder = Client::builder()
            .proxy(ProxySetting::Variables.for_reqwest())
            .user_agent(USER_AGENT)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            // A reset of very many accounts takes a while.
            .timeout(Duration::from_secs(600));
        if let Some(path) = &self.ca_file {
            builder = builder.tls_certs_only(Certificate::from_pem_bundle(&read(path)?)?);
        } else if self.url.scheme() == "http" && proxy.is_none() {
            builder = builder.tls_certs_only([]);
        }
        if let Some(path) = &self.identity_file {
            builder = builder.identity(Identity::from_pem(&read(path)?)?);
        }
        Ok(builder.build()?)
    }

    /// Sends a GET, or with a body a POST. The answer is always a list, with all of its pages.
    pub(super) fn call(
        &self,
        path: &[&str],
        query: &[(String, String)],
        body: Option<Value>,
    ) -> anyhow::Result<Vec<Value>> {
        self.call_for_headers(path, query, body)
            .map(|(items, _)| items)
    }

    /// Does the same as [`Self::call`], and also returns the headers of the last page.
    pub(super) fn call_for_headers(
        &self,
        path: &[&str],
        query: &[(String, String)],
        body: Option<Value>,
    ) -> anyhow::Result<(Vec<Value>, HeaderMap)> {
        let token = operator_token().with_context(|| self.describe_missing_token())?;
        let mut url = self.api_url(path, query)?;
        let proxy = ProxySetting::Variables.proxy_for(&url)?;
        let client = self.client(proxy.as_ref())?;
        crate::runtime::runtime()?.block_on(async {
            let mut items = Vec::new();
            loop {
                let request = match &body {
                    Some(body) => client.post(url.clone()).json(body),
                    None => client.get(url.clone()),
                };
                let sent = request.bearer_auth(&token).send().await;
                let response =
                    sent.map_err(|error| send_error(error, body.is_some(), proxy.as_ref()))?;
                if let Some(proxy) = &proxy
                    && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED
                {
                    anyhow::bail!(proxy.describe_refusal(response.status()));
                }
                let headers = response.headers().clone();
                items.extend(self.read_page(response).await?);
                match query_of_next_page(&headers) {
                    Some(query) if body.is_none() => url.set_query(Some(query)),
                    _ => return Ok((items, headers)),
                }
            }
        })
    }

    fn describe_missing_token(&self) -> String {
        let url = self.public_url();
        let origin = url.origin().ascii_serialization();
        let console = format!("{origin}{}/console", url.path().trim_end_matches('/'));
        format!(
            "MCP_PEP_TOKEN is not set, and this command needs a token for the gateway's console.

With a development key, make one in the gateway's folder, with the role that you need:
  export MCP_PEP_TOKEN=$(mcp-pep token --console --user NAME --role mcp-pep-admin)

Otherwise, get one from the console's issuer, for the audience {console} unless
`console.audiences` names another. You can also open that address in a browser instead."
        )
    }

    /// Returns `--url`, which may have been given with the console's path, without that path.
    fn public_url(&self) -> Url {
        let mut url = self.url.clone();
        let path = self.url.path().trim_end_matches('/');
        url.set_path(path.trim_end_matches("/console"));
        url
    }

    fn api_url(&self, path: &[&str], query: &[(String, String)]) -> anyhow::Result<Url> {
        let mut url = self.public_url();
        url.path_segments_mut()
            .ok()
            .context("--url must be an http or https URL")?
            .pop_if_empty()
            .extend(["console", "api"])
            .extend(path);
        url.query_pairs_mut().extend_pairs(query);
        Ok(url)
    }

    async fn read_page(&self, response: Response) -> anyhow::Result<Vec<Value>> {
        let status = response.status();
        match response.json::<Value>().await.ok() {
            Some(Value::Array(page)) if status.is_success() => Ok(page),
            Some(item) if status.is_success() => Ok(vec![item]),
            Some(refusal) => anyhow::bail!("{}", visible(&text(&refusal, "error"))),
            None => anyhow::bail!(
                "{} answered {status}, and not as a gateway's console does",
                self.url
            ),
        }
    }
}

/// A change may have been made unless the connection itself failed, and the error says so.
fn send_error(error: reqwest::Error, is_change: bool, proxy: Option<&Proxy>) -> anyhow::Error {
    let context = if is_change && !error.is_connect() {
        NO_ANSWER
    } else {
        "cannot reach the gateway"
    };
    match proxy {
        Some(proxy) => anyhow::anyhow!(proxy.describe_failure(&error)).context(context),
        None => anyhow::Error::new(error).context(context),
    }
}

fn query_of_next_page(headers: &HeaderMap) -> Option<&str> {
    headers
        .get(LINK)?
        .to_str()
        .ok()?
        .strip_prefix("<?")?
        .strip_suffix(">; rel=\"next\"")
}
