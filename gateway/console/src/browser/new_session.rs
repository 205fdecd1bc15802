//! Opening a session for a person who has just signed in.

use super::session::Session;
use super::visit::Visit;
use crate::error::ConsoleError;
use crate::operator::Operator;
use crate::provider::Person;
use crate::secret::new_secret;

impl Visit<'_> {
    /// Returns the session's cookie.
    pub(super) async fn open_session(&self, person: &Person) -> Result<String, ConsoleError> {
        let session = self.new_session(person)?;
        let lifetime = self.provider.config.session;
        let cookie = self.jar.write(&session, lifetime)?;
        session
            .open(self.services, &self.console.config.issuer, lifetime)
            .await?;
        Ok(cookie)
    }

    fn new_session(&self, person: &Person) -> Result<Session, ConsoleError> {
        let operator = Operator::new(
            self.services.clone(),
            self.console.clone(),
            &person.id_token,
        )?;
        let mut roles = operator.roles;
        let mut shared_claims = operator.claims;
        if let Some(subject) = &person.access_token {
            let keys = &self.console.context.keys;
            shared_claims.merge(self.services.shared_claims(subject, keys));
            roles.extend(subject.roles.iter().flatten().cloned());
        }
        // A person may be in hundreds of groups, and a cookie is small.
        let console_roles = self.console_roles();
        roles.retain(|role| console_roles.contains(role));
        roles.sort();
        roles.dedup();
        Ok(Session {
            name: person.name(),
            user: person.user().to_owned(),
            roles,
            claims: shared_claims,
            form_token: new_secret()?,
        })
    }

    /// The roles that let a person do something in the console.
    pub(super) fn console_roles(&self) -> Vec<String> {
        let config = &self.console.config;
        let mut roles = [config.admins.as_slice(), config.auditors.as_slice()].concat();
        for server in self.services.servers.load().iter() {
            for rule in server.policy.approvals() {
                roles.extend(rule.roles.iter().cloned());
            }
        }
        roles
    }
}
