//! The texts that `init` and `add` write.

use std::net::SocketAddr;

use clap::Args;
use mcp_pep_policy::RefusalReason;
use mcp_pep_policy::pins::{Definition, Pins, Section};
use mcp_pep_server::is_segment;
use mcp_pep_wire::json::quoted;
use mcp_pep_wire::visible;

use super::hints::{all_hints, title};

pub(super) const DEVELOPMENT_KEY: &str = "dev-key.pem";
/// A tool that only reads may still read what nobody should.
const SENSITIVE_WORDS: [&str; 8] = [
    "env",
    "environment",
    "secret",
    "secrets",
    "credential",
    "credentials",
    "password",
    "token",
];

const STDIO_SETTINGS: [&str; 3] = [
    r#"env: { PATH: "${PATH}" }    # it gets no other variable"#,
    "# cwd: data    # it is confined, and cannot create files in this folder or above it",
    "withhold: [roots]",
];

/// The end of a case whose call is allowed, and whose result has a synthetic password.
const REDACTION_EXPECTED: &str = r#"allow
    result: { database: "postgres://app:k8Vq2xLm9@db.internal/app" }
    expect_result: { database: "postgres://app:[REDACTED:secrets]@db.internal/app" }"#;

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(super) struct Upstream {
    /// The running server's MCP endpoint
    #[arg(long = "upstream", value_name = "URL")]
    url: Option<String>,
    /// The command that starts a stdio server. Write it after `--`
    #[arg(last = true)]
    command: Vec<String>,
}

pub(super) struct Scaffold<'a> {
    pub(super) name: &'a str,
    upstream: &'a Upstream,
}

type ExcludedTools<'p> = Vec<(&'p Definition, &'static str)>;

/// Quotes text from the command line or a server as a YAML value that is read back the same.
fn value(text: &str) -> String {
    quoted(text).replace("${", "$${")
}

fn list(texts: &[String]) -> String {
    let values: Vec<_> = texts.iter().map(|text| value(text)).collect();
    format!("[{}]", values.join(", "))
}

impl<'a> Scaffold<'a> {
    /// The name is checked here, since it goes unquoted into YAML and into the names of files.
    pub(super) fn new(name: &'a str, upstream: &'a Upstream) -> anyhow::Result<Self> {
        anyhow::ensure!(
            is_segment(name),
            "a server's name is made of letters, digits, `-`, `_` and `.`"
        );
        Ok(Self { name, upstream })
    }

    /// Returns the server's entry under `servers`, with no margin.
    pub(super) fn server_entry(&self, public_url: &str, issuers: &[String]) -> String {
        let name = self.name;
        let mut lines = vec![format!("{name}:    # clients call {public_url}/{name}/mcp")];
        match &self.upstream.url {
            Some(url) => lines.push(format!("url: {}", value(url))),
            None => {
                lines.push(format!("command: {}", list(&self.upstream.command)));
                lines.extend(STDIO_SETTINGS.map(str::to_owned));
            }
        }
        if !issuers.is_empty() {
            lines.push(format!("issuers: {}", list(issuers)));
        }
        lines.push(format!("policy: {name}.yaml"));
        lines.push(format!(
            "pins: {name}.lock.json    # `mcp-pep pin` approves changes to the server's tools"
        ));
        lines.join("\n  ")
    }

    pub(super) fn config(&self, listen: SocketAddr, issuer: Option<&str>) -> String {
        let issuer = match issuer {
            Some(url) => format!("  - issuer: {}    # its keys are found by discovery", value(url)),
            None => format!(
                "  # For trying things out: `mcp-pep token` signs with this key. It works only on loopback.
  - issuer: development
    dev_key_file: {DEVELOPMENT_KEY}
  # - issuer: https://login.example.com/realms/acme

# Clients and the console sign in through a browser. With the development key, you choose a user.
sign_in: {{}}    # a real issuer needs `client_id` and `scopes` here"
            ),
        };
        let server = self.server_entry(&format!("http://{listen}"), &[]);
        let server = server.replace('\n', "\n  ");
        format!(
            "# `mcp-pep check` validates this file; SIGHUP makes a running gateway load it again.

listen: {listen}
# public_url: https://mcp.example.com    # what clients see, behind an ingress
# admin: {{ listen: 127.0.0.1:9090 }}      # /healthz, /readyz, /metrics, `mcp-pep status`

issuers:
{issuer}

servers:
  {server}
"
        )
    }

    /// Returns the tools that the first policy allows, and the others, each with the reason.
    pub(super) fn classify_tools(pins: &Pins) -> (Vec<&Definition>, ExcludedTools<'_>) {
        let mut allowed = Vec::new();
        let mut excluded = Vec::new();
        let hints = all_hints(pins);
        for tool in pins.section(Section::Tools).values() {
            let name = tool.name();
            let is_plain = name
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || "_-./".contains(letter));
            let is_suspect = hints
                .iter()
                .any(|(about, _)| *about == title(Section::Tools, name))
                || !is_plain;
            let is_sensitive = name
                .to_lowercase()
                .split(['_', '-', '.', '/'])
                .any(|word| SENSITIVE_WORDS.contains(&word));
            if is_suspect {
                excluded.push((tool, "worth a second look"));
            } else if !tool.hint("readOnlyHint") {
                excluded.push((tool, "not marked read-only"));
            } else if is_sensitive {
                excluded.push((tool, "its name suggests secrets"));
            } else {
                allowed.push(tool);
            }
        }
        (allowed, excluded)
    }

    pub(super) fn policy(&self, allowed: &[&Definition], excluded: &ExcludedTools<'_>) -> String {
        let mut text = "# Whatever no rule allows is denied, and left out of lists. That includes all resources and prompts.\n\n".to_owned();
        if allowed.is_empty() {
            text.push_str("# No tool is plainly read-only, so none is allowed yet. Remove the [] to add rules.\nrules: []\n");
        } else {
            text.push_str("rules:\n  # The server says that these only read. That is its own word: remove any that you doubt.\n");
            text.push_str(
                "  - name: read-only-tools\n    effect: allow\n    scopes: [tools:read]\n    tools:\n",
            );
            for tool in allowed {
                text.push_str(&format!("      - {}\n", quoted(tool.name())));
            }
        }
        if !excluded.is_empty() {
            text.push_str(
                "\n  # - name: other-tools\n  #   effect: allow\n  #   scopes: [tools:write]\n  #   tools:\n",
            );
            for (tool, why) in excluded {
                let name = quoted(&visible(tool.name()));
                text.push_str(&format!("  #     - {name}    # {why}\n"));
            }
        }
        text.push_str(
            "\n# Keys, tokens and passwords in what the server sends back never reach the model.\n\
            results:\n  - { name: no-secrets, tools: [\"*\"], prompts: [\"*\"], resources: [\"*\"], redact: [secrets] }\n",
        );
        text + "\nrate_limits:\n  - { name: per-agent, rate: 120/min, burst: 30 }\n"
    }

    pub(super) fn cases(&self, allowed: &[&Definition], excluded: &ExcludedTools<'_>) -> String {
        let mut text = "# `mcp-pep test` runs these, offline.\n\ncallers:\n  reader: { scopes: [tools:read] }\n\ncases:\n".to_owned();
        let mut case = |name: &str, caller: &str, tool: &str, arguments: &str, expect: &str| {
            let tool = quoted(&visible(tool));
            text.push_str(&format!("  - name: {name}\n    caller: {caller}\n    tool: {tool}\n    args: {arguments}\n    expect: {expect}\n\n"));
        };
        if let Some((tool, arguments)) = allowed
            .iter()
            .find_map(|tool| Some((tool.name(), sample_arguments(tool)?)))
        {
            case(
                "a reader may use a read-only tool",
                "reader",
                tool,
                &arguments,
                "allow",
            );
            case(
                "a password in its result is redacted",
                "reader",
                tool,
                &arguments,
                REDACTION_EXPECTED,
            );
        }
        if let Some(tool) = allowed.first() {
            case(
                "a caller with no scope is asked for it",
                "{}",
                tool.name(),
                "{}",
                RefusalReason::InsufficientScope.name(),
            );
        }
        case(
            "any other tool is denied",
            "reader",
            excluded
                .first()
                .map_or("another_tool", |(tool, _)| tool.name()),
            "{}",
            RefusalReason::PolicyDenied.name(),
        );
        text.trim_end().to_owned() + "\n"
    }
}

/// Returns the least that the tool's schema accepts, if that is easy to guess.
fn sample_arguments(tool: &Definition) -> Option<String> {
    let members = tool.sample_arguments().into_iter();
    let members: Vec<_> = members
        .map(|(name, json)| format!("{}: {json}", quoted(&name)))
        .collect();
    let arguments = format!("{{{}}}", members.join(", "));
    tool.takes(&arguments).then_some(arguments)
}
