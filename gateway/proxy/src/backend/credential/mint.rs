//! The gateway's own token for an upstream.

use std::time::Duration;

use http::HeaderValue;
use jiff::Timestamp;
use mcp_pep_common::id::unique_id;
use mcp_pep_policy::{Caller, actor_claim};
use mcp_pep_wire::json::ObjectWriter;

use super::{Credentials, Principal, renewal_time, secret_header};

const LIFETIME: Duration = Duration::from_secs(300);
/// These claims of SMART on FHIR are copied from the caller's token.
const LAUNCH_CONTEXT_CLAIMS: [&str; 2] = ["patient", "encounter"];
/// The subject of the gateway's own calls.
const GATEWAY_SUBJECT: &str = "mcp-pep";

impl Credentials {
    /// Returns the `Authorization` header, and when to renew it.
    pub(super) fn mint(
        &self,
        principal: Principal<'_>,
        algorithm: &str,
        audience: &str,
        scopes: Option<&[String]>,
        now: Timestamp,
    ) -> Result<(HeaderValue, Timestamp), String> {
        let mut expires = now.as_second() + LIFETIME.as_secs() as i64;
        let mut claims = ObjectWriter::with_capacity(512);
        claims
            .text("iss", &self.public_url)
            .text("aud", audience)
            .text("jti", &unique_id());
        let callers_scopes = match principal {
            Principal::Caller(caller) => {
                let identity = &caller.identity;
                expires = expires.min(identity.expires.as_second());
                self.write_caller_claims(&identity.caller, &mut claims);
                identity.caller.scopes.as_slice()
            }
            Principal::Gateway(_) => {
                claims
                    .text("sub", GATEWAY_SUBJECT)
                    .text("client_id", GATEWAY_SUBJECT);
                &[]
            }
        };
        let scope = scopes.unwrap_or(callers_scopes).join(" ");
        if !scope.is_empty() {
            claims.text("scope", &scope);
        }
        claims.number("iat", now.as_second()).number("exp", expires);
        let token = self
            .keys
            .sign(algorithm, &claims.finish(), now)
            .ok_or_else(|| format!("there is no {algorithm} key"))?;
        let header = secret_header(format!("Bearer {token}"))?;
        Ok((header, renewal_time(now, LIFETIME)))
    }

    fn write_caller_claims(&self, caller: &Caller, claims: &mut ObjectWriter) {
        if self.server.has_several_issuers {
            claims.text("sub", &format!("{}#{}", caller.issuer, caller.user));
        } else {
            claims.text("sub", &caller.user);
        }
        let actors = caller.agent.iter().chain(&caller.delegation);
        if let Some(actor) = actor_claim(actors.map(String::as_str)) {
            claims.json("act", &actor);
        }
        claims.optional_text("client_id", caller.client.as_deref());
        for name in LAUNCH_CONTEXT_CLAIMS {
            if let Some(value) = caller.claims.root().get(name) {
                claims.json(name, value.raw());
            }
        }
    }
}
