//! Each application's own format for a remote server. No token is ever written into one.

use clap::ValueEnum;
use mcp_pep_wire::json::quoted;
use reqwest::Url;
use serde_json::{Map, Value, json};

/// Claude Desktop's file starts only local programs, and this one bridges to a URL. The version is
/// the one that is tested.
const MCP_REMOTE: &str = "mcp-remote@0.18.3";
const TOKEN_PLACEHOLDER: &str = "PASTE_TOKEN_HERE";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Application {
    ClaudeDesktop,
    ClaudeCode,
    #[value(name = "vscode", alias = "vs-code")]
    VsCode,
    Cursor,
    #[value(alias = "gemini")]
    GeminiCli,
    Codex,
}

/// One server or endpoint, as an application knows it.
pub(super) struct Connection {
    name: String,
    url: String,
    /// The environment variable that holds its token. Each has its own, since audiences differ.
    pub(super) variable: String,
}

impl Connection {
    pub(super) fn new(name: &str, url: String) -> Self {
        // Some applications take no dot in a name, and TOML would read one as a nested table.
        let name = name.replace('.', "-");
        Self {
            variable: format!("MCP_PEP_TOKEN_{}", name.to_uppercase().replace('-', "_")),
            name,
            url,
        }
    }

    fn input_id(&self) -> String {
        format!("mcp-pep-{}", self.name)
    }
}

impl Application {
    pub(super) fn file(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => {
                "claude_desktop_config.json (Settings > Developer > Edit Config), and restart Claude Desktop. It needs Node.js"
            }
            Self::ClaudeCode => ".mcp.json in your project",
            Self::VsCode => ".vscode/mcp.json in your workspace",
            Self::Cursor => "~/.cursor/mcp.json, or .cursor/mcp.json in your project",
            Self::GeminiCli => "~/.gemini/settings.json, or .gemini/settings.json in your project",
            Self::Codex => "~/.codex/config.toml",
        }
    }

    /// With `signs_in`, the application gets only each URL, and finds out from there how to sign in.
    pub(super) fn configuration(self, connections: &[Connection], signs_in: bool) -> String {
        let mut servers = Map::new();
        for connection in connections {
            servers.insert(connection.name.clone(), self.entry(connection, signs_in));
        }
        let document = match self {
            Self::Codex => return toml_tables("mcp_servers", &servers),
            Self::VsCode if signs_in => json!({ "servers": servers }),
            Self::VsCode => {
                let inputs: Vec<_> = connections.iter().map(token_prompt).collect();
                json!({ "inputs": inputs, "servers": servers })
            }
            _ => json!({ "mcpServers": servers }),
        };
        format!("{document:#}")
    }

    fn entry(self, connection: &Connection, signs_in: bool) -> Value {
        let Connection { url, variable, .. } = connection;
        let mut entry = match self {
            Self::ClaudeDesktop => {
                json!({ "command": "npx", "args": bridge_arguments(url, signs_in) })
            }
            Self::ClaudeCode | Self::VsCode => json!({ "type": "http", "url": url }),
            Self::Cursor | Self::Codex => json!({ "url": url }),
            Self::GeminiCli => json!({ "httpUrl": url }),
        };
        let bearer = |reference: &str| {
            let header = format!("Bearer ${{{reference}}}");
            ("headers", json!({ "Authorization": header }))
        };
        let (key, token) = match self {
            Self::ClaudeDesktop => {
                let header = format!("Bearer {TOKEN_PLACEHOLDER}");
                ("env", json!({ "AUTH_HEADER": header }))
            }
            Self::ClaudeCode | Self::GeminiCli => bearer(variable),
            Self::VsCode => bearer(&format!("input:{}", connection.input_id())),
            Self::Cursor => bearer(&format!("env:{variable}")),
            Self::Codex => ("bearer_token_env_var", json!(variable)),
        };
        if !signs_in && let Some(members) = entry.as_object_mut() {
            members.insert(key.to_owned(), token);
        }
        entry
    }

    pub(super) fn where_token_goes(self, connection: &Connection) -> String {
        let Connection { name, variable, .. } = connection;
        match self {
            Self::ClaudeDesktop => {
                format!("Replace {TOKEN_PLACEHOLDER} with a token for `{name}`.")
            }
            Self::VsCode => format!("VS Code asks for a token for `{name}`."),
            _ => format!("Before the application starts, set {variable} to a token for `{name}`."),
        }
    }

    pub(super) fn how_to_sign_in(self, connection: &Connection) -> String {
        let Connection { name, url, .. } = connection;
        match self {
            Self::ClaudeDesktop if url.starts_with("https:") => format!(
                "A browser opens to sign in to `{name}`. If the internet can reach {url}, you can add that under Settings > Connectors instead."
            ),
            Self::ClaudeDesktop => format!("A browser opens to sign in to `{name}`."),
            Self::ClaudeCode => {
                format!("To sign in, type /mcp in Claude Code and choose `{name}`.")
            }
            Self::VsCode | Self::Cursor => {
                format!("The editor offers to sign in when it connects to `{name}`.")
            }
            Self::GeminiCli => format!("To sign in, type `/mcp auth {name}` in Gemini CLI."),
            Self::Codex => format!("To sign in, run `codex mcp login {name}`."),
        }
    }
}

fn bridge_arguments(url: &str, signs_in: bool) -> Vec<&str> {
    let mut arguments = vec!["-y", MCP_REMOTE, url];
    let is_refused_by_default = Url::parse(url).is_ok_and(|url| {
        url.scheme() == "http" && !matches!(url.host_str(), Some("localhost" | "127.0.0.1"))
    });
    if is_refused_by_default {
        arguments.push("--allow-http");
    }
    if !signs_in {
        // On Windows an argument is split at a space, so the header's value comes from a variable.
        arguments.extend(["--header", "Authorization:${AUTH_HEADER}"]);
    }
    arguments
}

fn token_prompt(connection: &Connection) -> Value {
    json!({
        "type": "promptString",
        "id": connection.input_id(),
        "description": format!("Token for {}", connection.url),
        "password": true,
    })
}

/// Each table's values are strings, which TOML quotes as JSON does.
fn toml_tables(parent: &str, tables: &Map<String, Value>) -> String {
    let mut text = String::new();
    for (name, table) in tables {
        text.push_str(&format!("[{parent}.{name}]\n"));
        for (key, value) in table.as_object().into_iter().flatten() {
            let value = quoted(value.as_str().unwrap_or_default());
            text.push_str(&format!("{key} = {value}\n"));
        }
        text.push('\n');
    }
    text.trim_end().to_owned()
}
