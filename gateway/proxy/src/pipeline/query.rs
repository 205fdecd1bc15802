//! The query in a caller's URL. A parameter such as `read_only=true` may restrict what a server
//! does, so it either reaches the server or stops the call.

use url::form_urlencoded;

use super::Call;
use crate::refusal::Refusal;
use crate::settings::is_query_name;

/// Returns the query that goes upstream, or refuses a parameter that `pass_query` does not name.
pub(super) fn filter(call: &Call<'_>, query: &str) -> Result<Option<Box<str>>, Refusal> {
    let allowed_names = &call.backend().settings.pass_query;
    let token = &call.caller.identity.token;
    let has_token = |text: &str| memchr::memmem::find(text.as_bytes(), token).is_some();

    let mut passed = Vec::new();
    for parameter in query.split('&') {
        let Some((name, value)) = form_urlencoded::parse(parameter.as_bytes()).next() else {
            continue;
        };
        if name.eq_ignore_ascii_case("access_token")
            || [parameter, &name, &value].into_iter().any(has_token)
        {
            return Err(Refusal::TokenInQuery);
        }
        if !allowed_names.iter().any(|allowed| *allowed == name) {
            // The refusal is recorded, and any other text could be a secret.
            let is_quotable = is_query_name(&name) && parameter.contains('=');
            return Err(Refusal::QueryParameter(is_quotable.then(|| name.into())));
        }
        // The name goes in one spelling, and the value as it came. Some servers also split at `;`.
        let name: String = form_urlencoded::byte_serialize(name.as_bytes()).collect();
        passed.push(match parameter.split_once('=') {
            Some((_, value)) => format!("{name}={}", value.replace(';', "%3B")),
            None => name,
        });
    }
    Ok((!passed.is_empty()).then(|| passed.join("&").into()))
}
