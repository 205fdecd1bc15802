//! An aggregate: an endpoint whose members are servers.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use mcp_pep_auth::issuer::KeySet;
use mcp_pep_auth::keys::Keys;
use mcp_pep_auth::token::Identity;
use mcp_pep_policy::{Kind, Policy};

use super::Endpoint;
use crate::backend::Backend;
use crate::error::SetupError;
use crate::settings::{
    AggregateSettings, BackendSettings, CommonSettings, MemberSettings, Naming, UpstreamConfig,
};

/// What the gateway answers itself may take this long, besides the wait for the members' lists.
const OWN_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Members {
    pub(crate) all: Vec<Arc<Member>>,
    /// The members at which each user must connect an account. Every call of a tool looks through these.
    pub(crate) connected_by_user: Vec<Arc<Member>>,
    pub(crate) naming: Naming,
    pub(crate) list_timeout: Duration,
}

pub(crate) struct Member {
    pub(crate) settings: MemberSettings,
    /// The server's backend, behind the aggregate's path and tokens.
    pub(crate) endpoint: Arc<Endpoint>,
    /// The kinds of target of which the server's policy allows any.
    allowed_kinds: Vec<Kind>,
}

impl Endpoint {
    /// Makes an aggregate. `server_named` finds each member at its own path. One that it does not
    /// find is left out, as a team's server is that cannot be set up.
    pub fn aggregate<'a>(
        settings: &AggregateSettings,
        common: Arc<CommonSettings>,
        issuers: &[Arc<KeySet>],
        keys: Arc<Keys>,
        server_named: impl Fn(&str) -> Option<&'a Arc<Self>>,
    ) -> Result<Self, SetupError> {
        let name = &settings.endpoint.name;
        let mut servers = Vec::new();
        let mut scopes = BTreeSet::new();
        for member in &settings.members {
            if let Some(server) = server_named(&member.server) {
                scopes.extend(server.backend.settings.written_policy().scopes());
                servers.push((member, server));
            }
        }
        let timeout = OWN_TIMEOUT.saturating_add(settings.list_timeout);
        let backend = Backend::new(
            Arc::new(BackendSettings::of_aggregate(name, timeout)),
            keys,
            &common.public_url,
            common.limits.for_tokens(),
            None,
        )?;
        // No server's name has a slash.
        let mut aggregate = Self::with_scopes(
            format!("{name}/"),
            settings.endpoint.clone(),
            common,
            issuers,
            Arc::new(backend),
            scopes.into_iter().collect(),
        );
        let all: Vec<_> = servers
            .into_iter()
            .map(|(member, server)| Arc::new(aggregate.member(member, server)))
            .collect();
        let mut connected_by_user = all.clone();
        connected_by_user.retain(|member| member.is_connected_by_user());
        aggregate.members = Some(Arc::new(Members {
            connected_by_user,
            naming: Naming::new(all.iter().map(|member| &member.settings)),
            all,
            list_timeout: settings.list_timeout,
        }));
        Ok(aggregate)
    }

    pub fn has_member(&self, server: &str) -> bool {
        let mut members = self.members.iter().flat_map(|members| &members.all);
        members.any(|member| member.name() == server)
    }

    fn member(&self, settings: &MemberSettings, server: &Self) -> Member {
        let endpoint = Self {
            settings: self.settings.clone(),
            common: self.common.clone(),
            metadata: self.metadata.clone(),
            backend: server.backend.clone(),
            authenticator: self.authenticator.clone(),
            id: format!("{}{}", self.id, settings.server),
            key: server.key,
            members: None,
            own_settings: Some(server.settings.clone()),
        };
        let mut allowed_kinds = Vec::from(Kind::ALL);
        allowed_kinds.retain(|kind| server.backend.settings.policy.allows_any(*kind));
        Member {
            settings: settings.clone(),
            endpoint: Arc::new(endpoint),
            allowed_kinds,
        }
    }
}

impl Members {
    pub(crate) fn has_only_one(&self) -> bool {
        self.all.len() == 1
    }

    /// The members that this token may reach.
    pub(crate) fn admitting(&self, identity: &Identity) -> impl Iterator<Item = &Arc<Member>> {
        let all = self.all.iter();
        all.filter(|member| member.endpoint.admits(identity))
    }

    /// This changes when a reload, an upgrade or a definition that is not as pinned may change the caller's lists.
    pub(crate) fn lists_digest(&self, identity: &Identity) -> u64 {
        let mut hasher = DefaultHasher::new();
        for member in self.admitting(identity) {
            let backend = member.backend();
            member.settings.hash(&mut hasher);
            backend.lists.revision.hash(&mut hasher);
            if let Some(pins) = &backend.pins {
                pins.findings.count().hash(&mut hasher);
                pins.running_version().hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}

impl Member {
    pub(crate) fn name(&self) -> &str {
        &self.settings.server
    }

    pub(crate) fn backend(&self) -> &Backend {
        &self.endpoint.backend
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.backend().settings.policy
    }

    /// Requests are routed by this policy, so that a member which observes, and therefore allows
    /// nearly everything, does not draw what is meant for another.
    pub(crate) fn written_policy(&self) -> &Policy {
        self.backend().settings.written_policy()
    }

    pub(crate) fn is_observing(&self) -> bool {
        self.backend().settings.is_observing()
    }

    pub(crate) fn allows_any(&self, kind: Kind) -> bool {
        self.allowed_kinds.contains(&kind)
    }

    /// Whether the policy allows nothing at all, so that the server need not be asked anything.
    pub(crate) fn is_unused(&self) -> bool {
        self.allowed_kinds.is_empty()
    }

    /// Whether each user must connect an account of their own.
    pub(crate) fn is_connected_by_user(&self) -> bool {
        self.backend().settings.credential.of_user().is_some()
    }

    /// Whether a call may have to ask its user to approve it, or to connect an account.
    pub(crate) fn may_ask_user(&self) -> bool {
        self.policy().lets_user_approve() || self.is_connected_by_user()
    }

    pub(crate) fn is_stdio(&self) -> bool {
        matches!(self.backend().settings.upstream, UpstreamConfig::Stdio(_))
    }

    /// Whether all callers share the server's process.
    pub(crate) fn is_shared(&self) -> bool {
        self.backend().settings.upstream.is_shared()
    }
}
