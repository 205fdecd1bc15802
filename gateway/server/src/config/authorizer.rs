//! The `authorizers` settings, and the policies' references to them.

use std::sync::Arc;

use mcp_pep_auth::issuer::is_loopback;
use mcp_pep_auth::oauth::HttpClient;
use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use mcp_pep_policy::{AuthorizerUse, keys};
use mcp_pep_proxy::settings::Authorizer;
use mcp_pep_wire::json::quoted;
use url::Url;

use super::{Files, headers, web_url};

/// The default path of the Access Evaluation endpoint, in AuthZEN 1.0.
const DEFAULT_PATH: &str = "/access/v1/evaluation";

keys! {
    pub(super) AUTHORIZER_KEYS {
        url (required): super::URL, "Its AuthZEN evaluation endpoint. A URL with no path gets /access/v1/evaluation.";
        timeout: Duration = "2s", "How long one answer may take.";
        headers: Named(&Text), "Sent with every request.";
        context: Named(&Anything), "Added to the `context` of every request.";
        tls: Map(&super::tls::CLIENT_TLS_KEYS), "Certificates for calling `url`.";
        allow_http: Flag, "Permits plain http to another machine.";
        proxy: Text, "The URL of a proxy for calling `url`, or `none`. Default: the top level's.";
    }
}

pub(super) fn read_all(
    file: &Fields<'_, '_>,
    proxy: &ProxySetting,
    files: &mut Files,
) -> Result<Vec<Arc<Authorizer>>, Problem> {
    let mut authorizers = Vec::new();
    for (name, node) in file.read("authorizers", Node::entries)?.unwrap_or_default() {
        super::access::check_name(name.text()?, "an authorizer", name)?;
        let fields = node.fields(&AUTHORIZER_KEYS)?;
        let headers = headers::read(&fields)?;
        if headers.contains_key("x-request-id") {
            return Err(fields
                .need("headers")?
                .problem("the gateway sets `x-request-id` itself"));
        }
        let tls = super::tls::read_client(&fields, files)?;
        authorizers.push(Arc::new(Authorizer {
            name: name.text()?.to_owned(),
            url: endpoint(&fields)?,
            timeout: fields.value("timeout")?,
            headers,
            context: context_members(&fields)?,
            client: HttpClient::new(tls, super::proxy::read(&fields, proxy)?),
        }));
    }
    Ok(authorizers)
}

/// The authorizers that `uses` name, each once. Fails at a name that is not defined.
pub(super) fn named_by<'a>(
    uses: impl IntoIterator<Item = &'a AuthorizerUse>,
    defined: &[Arc<Authorizer>],
) -> Result<Vec<Arc<Authorizer>>, Problem> {
    let mut named = Vec::<Arc<Authorizer>>::new();
    for AuthorizerUse { name, problem } in uses {
        let has_name = |authorizer: &&Arc<Authorizer>| authorizer.name == *name;
        let authorizer = defined
            .iter()
            .find(has_name)
            .ok_or_else(|| problem.clone())?;
        if !named.iter().any(|other| Arc::ptr_eq(other, authorizer)) {
            named.push(authorizer.clone());
        }
    }
    Ok(named)
}

fn endpoint(fields: &Fields<'_, '_>) -> Result<Url, Problem> {
    let node = fields.need("url")?;
    let mut url = web_url(node)?;
    if url.scheme() == "http" {
        if !fields.flag("allow_http")? && !is_loopback(&url) {
            return Err(node
                .problem(
                    "anyone who can read or alter plain HTTP traffic could see arguments or forge a decision",
                )
                .hint("use https, or set `allow_http: true` here"));
        }
        if let Some(key) = fields.find_key("tls")? {
            return Err(key.problem("`tls` has no effect, because `url` is plain http"));
        }
    }
    if url.path() == "/" {
        url.set_path(DEFAULT_PATH);
    }
    Ok(url)
}

fn context_members(fields: &Fields<'_, '_>) -> Result<Vec<String>, Problem> {
    let mut members = Vec::new();
    for (key, value) in fields.read("context", Node::entries)?.unwrap_or_default() {
        let name = key.text()?;
        if Authorizer::OWN_CONTEXT_KEYS.contains(&name) {
            return Err(key.problem(format!("the gateway sets `{name}` itself")));
        }
        members.push(format!("{}:{}", quoted(name), value.to_json()?));
    }
    Ok(members)
}
