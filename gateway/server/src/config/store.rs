//! The `store` setting: the Redis or Valkey that replicas share.

use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use mcp_pep_state::store::RedisConfig;
use url::Url;

use super::Files;
use super::tls::{CLIENT_TLS_KEYS, pem};

keys! {
    pub(super) STORE_KEYS {
        url (required): Text, "redis://host:6379, or rediss:// for TLS.";
        prefix: Text = "mcp-pep", "Starts the name of every key.";
        volatile: Flag, "Accepts a store that may lose or evict what it holds.";
        tls: Map(&CLIENT_TLS_KEYS), "Certificates for calling `url`.";
    }
}

pub(super) fn read(node: &Node<'_>, files: &mut Files) -> Result<RedisConfig, Problem> {
    let fields = if node.is_map() {
        node.fields(&STORE_KEYS)?
    } else {
        Fields::absent(&STORE_KEYS)
    };
    let url = if node.is_map() {
        fields.need("url")?
    } else {
        node
    };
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
    let is_prefix = |prefix: &String| !prefix.is_empty() && !prefix.contains(['{', '}']);
    let prefix =
        fields.checked_value("prefix", is_prefix, "a prefix is some text with no braces")?;
    let mut config = RedisConfig {
        url: url.text()?.to_owned(),
        prefix,
        volatile: fields.flag("volatile")?,
        authority: None,
        identity: None,
    };
    if let Some(tls) = fields.find("tls")? {
        if !is_secure {
            return Err(url.problem("`tls` has no effect unless this is a rediss:// URL"));
        }
        super::tls::client(tls, files)?;
        let tls = tls.fields(&CLIENT_TLS_KEYS)?;
        let mut text = |name| tls.read(name, |node| pem(node, files));
        config.authority = text("ca_file")?;
        config.identity = text("cert_file")?.zip(text("key_file")?);
    }
    Ok(config)
}
