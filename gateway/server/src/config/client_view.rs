//! What a client must know of a gateway: its URLs, and the tokens that each of them takes.
//!
//! `mcp-pep token` and `mcp-pep client` read only these settings. They therefore work for someone
//! who lacks the variables and the files that hold the gateway's other secrets.

use std::path::Path;

use mcp_pep_auth::keys::Signer;
use mcp_pep_policy::yaml::{Fields, Node, Problem, Problems};

use super::access::{check_name, has_own_path, issuer_names, read_path};
use super::address::socket_address;
use super::endpoint::{ALL_SERVERS, ENDPOINT_KEYS, stated_members};
use super::environment::expand_needed;
use super::issuer::{ISSUER_KEYS, development_key};
use super::public_url::PublicUrl;
use super::teams::{BrokenTeam, TeamsFolder};
use super::{Files, GATEWAY_KEYS, SERVER_KEYS, console};

// These are the keys of each section in which an unset variable is an error.
const NEEDED_OF_GATEWAY: &[&str] = &["listen", "public_url", "servers_dir"];
const NEEDED_OF_ISSUER: &[&str] = &["issuer", "dev_key_file"];
const NEEDED_OF_SERVER: &[&str] = &["path", "audiences", "issuers"];
const NEEDED_OF_ENDPOINT: &[&str] = &["path", "audiences", "issuers", "servers"];
const NEEDED_OF_SIGN_IN: &[&str] = &["issuer"];

#[derive(Default)]
pub struct ClientView {
    /// This has no final slash.
    pub public_url: String,
    /// The name and the key of the issuer that `mcp-pep token` signs for.
    pub development_issuer: Option<(String, Signer)>,
    /// The provider behind the gateway's own tokens, if clients sign in through the gateway.
    pub sign_in_issuer: Option<String>,
    /// The servers that have a path of their own.
    pub servers: Vec<ServedPath>,
    /// The names of the servers with `path: false`.
    pub servers_without_path: Vec<String>,
    pub endpoints: Vec<ServedPath>,
    pub broken_teams: Vec<BrokenTeam>,
    issuers: Vec<String>,
}

/// A server or an endpoint, as its clients see it.
pub struct ServedPath {
    pub name: String,
    pub kind: PathKind,
    pub url: String,
    pub issuers: Vec<String>,
    pub audiences: Vec<String>,
}

pub enum PathKind {
    Server,
    /// An endpoint, with the names under its `servers`.
    Endpoint(Vec<String>),
}

impl ServedPath {
    pub fn trusts(&self, issuer: &str) -> bool {
        self.issuers.iter().any(|trusted| trusted == issuer)
    }

    /// Whether this is an endpoint that serves `server`.
    pub fn has_member(&self, server: &str) -> bool {
        match &self.kind {
            PathKind::Endpoint(members) => members
                .iter()
                .any(|name| name == server || name == ALL_SERVERS),
            PathKind::Server => false,
        }
    }
}

impl ClientView {
    pub fn load(path: &Path) -> Result<Self, Problems> {
        let mut files = Files::beside(path);
        let source = files.source_at(path)?;
        // Each section is taken from the file as it is written, so that none is expanded twice.
        let written_root = source.parse()?;
        let written = written_root.fields(&GATEWAY_KEYS)?;
        let expanded_root = expand_needed(&written_root, NEEDED_OF_GATEWAY)?;
        let expanded = expanded_root.fields(&GATEWAY_KEYS)?;

        let mut view = Self::default();
        for issuer in written.need("issuers")?.each(Ok)? {
            view.add_issuer(issuer, &mut files)?;
        }
        let listen = expanded.read_or_default("listen", socket_address)?;
        let public_url = PublicUrl::read(&expanded)?;
        public_url.check(&expanded, listen, view.development_issuer.is_some())?;
        view.public_url = public_url.at(listen);
        view.sign_in_issuer = view.read_sign_in_issuer(&written, &expanded)?;

        for (key, node) in written.read("servers", Node::entries)?.unwrap_or_default() {
            view.add_server(key.text()?, key, &expand_needed(node, NEEDED_OF_SERVER)?)?;
        }
        if let Some(node) = expanded.find("servers_dir")? {
            view.add_teams(&TeamsFolder::read(node, &files)?, &mut files);
        }
        for (key, node) in written
            .read("endpoints", Node::entries)?
            .unwrap_or_default()
        {
            view.add_endpoint(key, &expand_needed(node, NEEDED_OF_ENDPOINT)?)?;
        }
        Ok(view)
    }

    /// Returns the name of each server, with a path or without.
    pub fn server_names(&self) -> Vec<&str> {
        let with_path = self.servers.iter().map(|server| &server.name);
        with_path
            .chain(&self.servers_without_path)
            .map(String::as_str)
            .collect()
    }

    fn known_issuers(&self) -> Vec<&str> {
        self.issuers.iter().map(String::as_str).collect()
    }

    fn add_issuer(&mut self, node: &Node<'_>, files: &mut Files) -> Result<(), Problem> {
        let node = expand_needed(node, NEEDED_OF_ISSUER)?;
        let fields = node.fields(&ISSUER_KEYS)?;
        let name = fields.need("issuer")?.text()?.to_owned();
        if self.development_issuer.is_none()
            && let Some(key) = development_key(&fields, files)?
        {
            self.development_issuer = Some((name.clone(), key));
        }
        self.issuers.push(name);
        Ok(())
    }

    fn read_sign_in_issuer(
        &self,
        written: &Fields<'_, '_>,
        expanded: &Fields<'_, '_>,
    ) -> Result<Option<String>, Problem> {
        if written.find("sign_in")?.is_none() {
            return Ok(None);
        }
        for section in ["console", "sign_in"] {
            written.read(section, |node| expand_needed(node, NEEDED_OF_SIGN_IN))?;
        }
        let known = self.known_issuers();
        match (console::named_issuer(expanded, &known)?, known.as_slice()) {
            (Some(name), _) | (None, &[name]) => Ok(Some(name.to_owned())),
            (None, _) => Ok(None),
        }
    }

    /// `key` is what an error about the server as a whole points at.
    fn add_server(&mut self, name: &str, key: &Node<'_>, node: &Node<'_>) -> Result<(), Problem> {
        check_name(name, "a server", key)?;
        let fields = node.fields(&SERVER_KEYS)?;
        if has_own_path(fields.find("path")?) {
            let server = self.read_served_path(name, PathKind::Server, key, &fields)?;
            self.servers.push(server);
        } else {
            self.servers_without_path.push(name.to_owned());
        }
        Ok(())
    }

    fn add_teams(&mut self, folder: &TeamsFolder<'_, '_>, files: &mut Files) {
        for file in folder.team_files() {
            let added = file.parse(files, None, |root, _| {
                if self.server_names().contains(&file.name) {
                    return Err(file.name_is_taken().into());
                }
                let root = expand_needed(&root, NEEDED_OF_SERVER)?;
                file.check_permits(&root)?;
                Ok(self.add_server(file.name, &root, &root)?)
            });
            if let Err(problems) = added {
                self.broken_teams.push(BrokenTeam {
                    name: file.name.to_owned(),
                    problems,
                    is_serving: false,
                });
            }
        }
    }

    fn add_endpoint(&mut self, key: &Node<'_>, node: &Node<'_>) -> Result<(), Problem> {
        let name = key.text()?;
        check_name(name, "an endpoint", key)?;
        let fields = node.fields(&ENDPOINT_KEYS)?;
        let mut members = Vec::new();
        for (member, _) in stated_members(fields.need("servers")?)? {
            members.push(member.text()?.to_owned());
        }
        let endpoint = self.read_served_path(name, PathKind::Endpoint(members), key, &fields)?;
        self.endpoints.push(endpoint);
        Ok(())
    }

    fn read_served_path(
        &self,
        name: &str,
        kind: PathKind,
        key: &Node<'_>,
        fields: &Fields<'_, '_>,
    ) -> Result<ServedPath, Problem> {
        let path = read_path(name, key, fields.find("path")?)?;
        let url = format!("{}{path}", self.public_url);
        Ok(ServedPath {
            name: name.to_owned(),
            kind,
            issuers: issuer_names(key, fields, &self.known_issuers())?,
            audiences: fields
                .optional("audiences")?
                .unwrap_or_else(|| vec![url.clone()]),
            url,
        })
    }
}
