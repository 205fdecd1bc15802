//! Loading the key `authorizer`, of a rule or of an entry under `results`.

use std::sync::Arc;

use super::{Loader, message};
use crate::yaml::{Fields, Problem};
use crate::{AuthorizerUse, ExternalCheck};

impl Loader {
    /// Also notes the authorizer's name, so that a misspelt one cannot go unnoticed.
    pub(super) fn external_check(
        &mut self,
        rule: &str,
        fields: &Fields<'_, '_>,
    ) -> Result<Arc<ExternalCheck>, Problem> {
        let node = fields.need("authorizer")?;
        let name = node.text()?;
        let problem = node
            .problem(format!("there is no authorizer `{name}`"))
            .hint("define it under `authorizers:`, in gateway.yaml");
        self.authorizer_uses.push(AuthorizerUse {
            name: name.to_owned(),
            problem,
        });
        Ok(Arc::new(ExternalCheck {
            rule: rule.to_owned(),
            authorizer: name.to_owned(),
            message: message(fields)?,
        }))
    }
}
