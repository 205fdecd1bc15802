//! Where a server is: at a URL, or behind a command.

use std::time::Duration;

use mcp_pep_auth::outgoing::ProxySetting;
use mcp_pep_policy::keys;
use mcp_pep_policy::yaml::{Fields, Node, Problem};
use mcp_pep_proxy::settings::{HttpUpstream, Limits, StdioUpstream, UpstreamConfig, is_query_name};

use super::{Files, headers, web_url};

keys! {
    pub(super) PROCESS_KEYS {
        max: Count = "64", "The most that run at once.";
        per_caller: Count = "8", "The most for one caller.";
        idle: Duration = "10m", "How long an unused one lives.";
        share: Flag, "Lets one process serve all callers. Only for a server that keeps nothing about a caller.";
    }
}

const ONLY_HTTP: [&str; 11] = [
    "url",
    "headers",
    "pass_headers",
    "pass_query",
    "credential",
    "tls",
    "http2",
    "request_ids",
    "idle_timeout",
    "ping_interval",
    "proxy",
];
const ONLY_STDIO: [&str; 5] = ["env", "cwd", "processes", "confine", "stderr"];

pub(super) fn read(
    fields: &Fields<'_, '_>,
    limits: &Limits,
    proxy: &ProxySetting,
    files: &mut Files,
) -> Result<UpstreamConfig, Problem> {
    let (inapplicable_keys, reason) = if fields.find("command")?.is_some() {
        (&ONLY_HTTP[..], "has a `command`")
    } else {
        (&ONLY_STDIO[..], "has no `command`")
    };
    for name in inapplicable_keys {
        if let Some(key) = fields.find_key(name)? {
            return Err(key.problem(format!(
                "`{name}` has no meaning here, because this server {reason}"
            )));
        }
    }
    match fields.find("command")? {
        Some(command) => stdio(command, fields, limits, files).map(UpstreamConfig::Stdio),
        None => http(fields, proxy, files).map(UpstreamConfig::Http),
    }
}

fn stdio(
    command: &Node<'_>,
    fields: &Fields<'_, '_>,
    limits: &Limits,
    files: &Files,
) -> Result<StdioUpstream, Problem> {
    if command.text().is_ok_and(|text| text.contains(' ')) {
        return Err(command
            .problem("there is no shell to split this into words")
            .hint("write a list: [program, first, second]"));
    }
    let mut arguments = command.each(|item| item.text().map(str::to_owned))?;
    let variable = |(name, value): &(Node<'_>, Node<'_>)| {
        Ok((name.text()?.to_owned(), value.text()?.to_owned()))
    };
    let processes = fields.section("processes")?;
    Ok(StdioUpstream {
        program: arguments.remove(0),
        arguments,
        environment: fields
            .read("env", Node::entries)?
            .unwrap_or_default()
            .iter()
            .map(variable)
            .collect::<Result<_, Problem>>()?,
        folder: files.resolve(fields.read("cwd", Node::text)?.unwrap_or(".")),
        is_confined: fields.value("confine")?,
        shows_stderr: fields.flag("stderr")?,
        max: processes.value("max")?,
        per_caller: processes.value("per_caller")?,
        idle: processes.value("idle")?,
        is_shared: processes.flag("share")?,
        line_limit: limits.answer_size,
    })
}

fn http(
    fields: &Fields<'_, '_>,
    proxy: &ProxySetting,
    files: &mut Files,
) -> Result<HttpUpstream, Problem> {
    let url = web_url(fields.need("url")?)?;
    if url.as_str().parse::<http::Uri>().is_err() {
        return Err(fields
            .need("url")?
            .problem("this URL cannot be used in a request"));
    }
    if let Some(key) = fields.find_key("tls")?.filter(|_| url.scheme() == "http") {
        return Err(key.problem("`tls` has no effect, because `url` is plain http"));
    }
    Ok(HttpUpstream {
        url,
        headers: headers::read(fields)?,
        tls: super::tls::read_client(fields, files)?,
        proxy: super::proxy::read(fields, proxy)?,
        http2: fields.optional("http2")?,
        takes_integer_ids: fields.word("request_ids", "setting")? == "integers",
        idle_timeout: fields.value("idle_timeout")?,
        ping_interval: fields.checked_value(
            "ping_interval",
            |interval: &Duration| !interval.is_zero(),
            "expected a time above zero",
        )?,
    })
}

/// Reads `pass_query`.
pub(super) fn query_names(
    fields: &Fields<'_, '_>,
    upstream: &UpstreamConfig,
) -> Result<Vec<String>, Problem> {
    let UpstreamConfig::Http(http) = upstream else {
        return Ok(Vec::new());
    };
    let mut names = Vec::new();
    for node in fields.list("pass_query")? {
        let name = node.text()?;
        if !is_query_name(name) {
            return Err(node.problem(
                "a parameter's name is up to 64 letters, digits, `-`, `_`, `.`, `[` and `]`",
            ));
        }
        if name.eq_ignore_ascii_case("access_token") {
            return Err(node.problem("the caller's token never goes upstream"));
        }
        let mut own_parameters = http.url.query_pairs();
        if own_parameters.any(|(own, _)| own.eq_ignore_ascii_case(name)) {
            return Err(node
                .problem(format!("a caller could override the `{name}` in `url`"))
                .hint("take it out of one of the two"));
        }
        names.push(name.to_owned());
    }
    Ok(names)
}
