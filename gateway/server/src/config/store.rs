use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Node, Problem};
use mcp_pep_state::store::RedisConfig;
use url::Url;

use super::Files;
use super::tls::{CLIENT_TLS_KEYS, pem};

keys! {
    pub(super) STORE_KEYS {
        url (required): Text, "redis://host:6379, or rediss:// for TLS.";
        prefix: Text, "Starts the name of every key. Default mcp-pep.";
        volatile: Flag, "Accepts a store that may lose or evict what it holds.";
        tls: Map(&CLIENT_TLS_KEYS), "Certificates for calling `url`.";
    }
}

pub(super) fn read(node: &Node<'_>, files: &mut Files) -> Result<RedisConfig, Problem> {
    let fields = node
        .is_map()
        .then(|| node.fields(&STORE_KEYS))
        .transpose()?;
    let setting = |name| fields.as_ref().and_then(|fields| fields.get(name));
    let url = fields
        .as_ref()
        .map_or(Ok(node), |fields| fields.need("url"))?;
    let is_secure = match Url::parse(url.text()?)
        .as_ref()
        .map(|url| (url.scheme(), url.fragment()))
    {
        Ok(("redis" | "valkey", None)) => false,
        Ok(("rediss" | "valkeys", None)) => true,
        _ => {
            return Err(
                url.problem("expected a URL such as redis://host:6379, or rediss:// for TLS")
            );
        }
    };
    let prefix = setting("prefix").map_or(Ok("mcp-pep"), Node::text)?;
    if let Some(node) =
        setting("prefix").filter(|_| prefix.is_empty() || prefix.contains(['{', '}']))
    {
        return Err(node.problem("a prefix is some text with no braces"));
    }
    let mut config = RedisConfig {
        url: url.text()?.to_owned(),
        prefix: prefix.to_owned(),
        volatile: setting("volatile").map_or(Ok(false), Node::flag)?,
        authority: None,
        identity: None,
    };
    if let Some(tls) = setting("tls") {
        if !is_secure {
            return Err(url.problem("`tls` has no effect unless this is a rediss:// URL"));
        }
        super::tls::client(tls, files)?;
        let tls = tls.fields(&CLIENT_TLS_KEYS)?;
        let mut text = |name| tls.read(name, |node| pem(node, files));
        (config.authority, config.identity) =
            (text("ca_file")?, text("cert_file")?.zip(text("key_file")?));
    }
    Ok(config)
}
