//! An endpoint with its members, and the member that a made-up call reaches.

use mcp_pep_policy::pins::Section;
use mcp_pep_policy::{Denial, Kind, SimulatedCall};
use mcp_pep_proxy::settings::{EndpointSettings, MemberSettings, NameOwner, Naming};
use mcp_pep_server::{Config, ServerConfig};

use super::servers::no_such_endpoint;

pub(super) struct Endpoint<'c> {
    pub(super) settings: &'c EndpointSettings,
    /// `naming` knows each member by its position here.
    pub(super) members: Vec<Member<'c>>,
    pub(super) naming: Naming,
}

pub(super) struct Member<'c> {
    pub(super) settings: &'c MemberSettings,
    pub(super) server: &'c ServerConfig,
}

pub(super) fn endpoints(config: &Config) -> Vec<Endpoint<'_>> {
    let mut endpoints = Vec::new();
    for aggregate in &config.endpoints {
        let mut members = Vec::new();
        for settings in &aggregate.members {
            let mut servers = config.servers.iter();
            if let Some(server) = servers.find(|server| server.name() == settings.server) {
                members.push(Member { settings, server });
            }
        }
        endpoints.push(Endpoint {
            settings: &aggregate.endpoint,
            naming: Naming::new(members.iter().map(|member| member.settings)),
            members,
        });
    }
    endpoints
}

pub(super) fn endpoint<'e, 'c>(
    endpoints: &'e [Endpoint<'c>],
    name: &str,
) -> anyhow::Result<&'e Endpoint<'c>> {
    let found = endpoints.iter().find(|endpoint| endpoint.name() == name);
    found.ok_or_else(|| {
        let names: Vec<_> = endpoints.iter().map(Endpoint::name).collect();
        no_such_endpoint(&names)
    })
}

impl<'c> Endpoint<'c> {
    pub(super) fn name(&self) -> &'c str {
        &self.settings.name
    }

    pub(super) fn has_member(&self, server: &str) -> bool {
        let mut members = self.members.iter();
        members.any(|member| member.server.name() == server)
    }

    /// Returns the server that the call reaches, and gives the call that server's own name for its
    /// target. A member without pins is taken to have every name that its policy allows.
    pub(super) fn route(&self, call: &mut SimulatedCall) -> Result<&'c ServerConfig, Denial> {
        let member = match call.kind() {
            Kind::Tool | Kind::Prompt => self.member_of_name(call)?,
            Kind::Resource | Kind::Method => self.member_by_policy(call)?,
        };
        if !self.admits(member, call) {
            return Err(refusal(format!(
                "The server {} does not accept this token, by its own `issuers`.",
                member.server.name()
            )));
        }
        Ok(member.server)
    }

    fn member_of_name(&self, call: &mut SimulatedCall) -> Result<&Member<'c>, Denial> {
        let (position, own_name) = match self.naming.owner_of(call.name()) {
            NameOwner::Member { position, own_name } => (position, own_name.to_owned()),
            NameOwner::Unprefixed(&[only]) => (only, call.name().to_owned()),
            NameOwner::Unprefixed(_) => {
                return self.only_member(call, |member| {
                    member.settings.shown_name(call.name()) == call.name()
                        && member.may_have(call.kind(), call.name())
                        && call.is_listed_by(member.server.policy())
                });
            }
        };
        call.rename(own_name);
        self.members.get(position).ok_or(Denial::NOT_GRANTED)
    }

    fn member_by_policy(&self, call: &SimulatedCall) -> Result<&Member<'c>, Denial> {
        if let [only] = &self.members[..] {
            return Ok(only);
        }
        call.check_target()?;
        let has_allow = |member: &Member<'_>| call.has_allow_in(member.server.policy());
        if call.kind() == Kind::Method {
            return self.only_member(call, has_allow);
        }
        match self.only_member(call, |member| call.is_listed_by(member.server.policy())) {
            // The nearest member's own refusal may name a rule, or ask for a scope.
            Err(denial) if denial == Denial::NOT_GRANTED => {
                let mut members = self.members.iter();
                let nearest = members.find(|member| self.admits(member, call) && has_allow(member));
                nearest.ok_or(denial)
            }
            found => found,
        }
    }

    fn only_member(
        &self,
        call: &SimulatedCall,
        is_candidate: impl Fn(&Member<'_>) -> bool,
    ) -> Result<&Member<'c>, Denial> {
        let candidates: Vec<_> = self
            .members
            .iter()
            .filter(|member| self.admits(member, call) && is_candidate(member))
            .collect();
        match candidates[..] {
            [] => Err(Denial::NOT_GRANTED),
            [only] => Ok(only),
            _ => {
                let names: Vec<_> = candidates.iter().map(|one| one.server.name()).collect();
                Err(refusal(format!(
                    "Several servers of this endpoint could answer this ({}).",
                    names.join(", ")
                )))
            }
        }
    }

    /// A made-up caller need not name a real issuer, so only one of the endpoint's own is refused.
    fn admits(&self, member: &Member<'_>, call: &SimulatedCall) -> bool {
        let trusts = |settings: &EndpointSettings| {
            let mut issuers = settings.issuers.iter();
            issuers.any(|issuer| issuer == call.issuer())
        };
        trusts(&member.server.endpoint) || !trusts(self.settings)
    }
}

impl Member<'_> {
    /// This is false only where the server's pins lack the tool or prompt.
    pub(super) fn may_have(&self, kind: Kind, own_name: &str) -> bool {
        match (self.server.policy().pins(), Section::of(kind)) {
            (Some(pins), Some(section)) => pins.contains(section, own_name),
            _ => true,
        }
    }
}

fn refusal(message: String) -> Denial {
    Denial::Denied {
        rule: None,
        message: Some(message),
    }
}
