//! Which bearer tokens the API takes.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use mcp_pep_auth::token::AuthError;

use crate::error::ConsoleError;
use crate::instance::Console;
use crate::operator::Operator;
use crate::settings::ConsoleServices;

/// Returns the person whose token is in `headers`.
pub(super) async fn authenticate(
    services: Arc<ConsoleServices>,
    console: &Arc<Console>,
    headers: &HeaderMap,
) -> Result<Operator, ConsoleError> {
    let authenticator = &console.authenticator;
    let (_, token) = authenticator
        .credentials(headers)
        .map_err(|rejection| auth_error(console, rejection.into()))?;
    let identity = authenticator
        .verify(token)
        .await
        .map_err(|error| auth_error(console, error))?;

    // A token that a server takes is in an agent's hands, even if no claim says so.
    let servers = services.servers.load();
    if servers
        .iter()
        .any(|server| identity.has_audience(&server.audiences))
    {
        return Err(ConsoleError::forbidden(
            "This token is also valid for an MCP server. Use a token whose only audience is the console.",
        ));
    }
    if identity.is_bound() {
        return Err(ConsoleError::new(
            StatusCode::UNAUTHORIZED,
            "The console takes only plain bearer tokens.",
        ));
    }
    Operator::new(services, console.clone(), &identity.caller)
}

fn auth_error(console: &Console, error: AuthError) -> ConsoleError {
    match error {
        AuthError::Unavailable(cause) => ConsoleError::unavailable(cause),
        AuthError::Rejected(rejection) => {
            let (_, description) = rejection.cause.code_and_message();
            let public_url = &console.context.public_url;
            ConsoleError::new(
                StatusCode::UNAUTHORIZED,
                format!("{description} The console needs a token for {public_url}/console."),
            )
        }
    }
}
