//! Resource URIs in the one form that rules are matched against.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::unicode::other_spellings;

/// The schemes whose hosts and ports every URL library normalises.
const SPECIAL_SCHEMES: [&str; 6] = ["http", "https", "ws", "wss", "ftp", "file"];

/// A `/` that is data, as a canonical URI spells it.
pub(super) const ENCODED_SLASH: &str = "%2F";

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UriError {
    #[error("a URI with no `.` or `..` segment")]
    DotSegment,
    #[error("a URI with no backslash, and with no `%2F` (an encoded slash) in a file's path")]
    Separator,
    #[error("a URI with no `%2F` (an encoded slash), since no rule allows one in that place")]
    EncodedSlash,
    #[error("a URI that is percent-encoded once, as UTF-8, with no control character")]
    Encoding,
    #[error("a URI with at most one `:` in its user info, encoded or not")]
    UserInfo,
    #[error("a well-formed URI")]
    Syntax,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uri {
    canonical: String,
    variants: Vec<String>,
}

impl Uri {
    pub fn parse(text: &str) -> Result<Self, UriError> {
        let mut uri = Self::parse_as_spelled(text)?;
        if !has_encoded_slash(&uri.canonical) {
            return Ok(uri);
        }
        // No file's name has a slash, so a server can only take it for a separator.
        if uri.scheme().is_none_or(|scheme| scheme == "file") {
            return Err(UriError::Separator);
        }
        // Some servers decode a URI before they split it.
        let decoded = Self::parse_as_spelled(&decode_slashes(text))?;
        uri.variants.push(decoded.canonical);
        uri.variants.extend(decoded.variants);
        uri.variants.sort_unstable();
        uri.variants.dedup();
        Ok(uri)
    }

    fn parse_as_spelled(text: &str) -> Result<Self, UriError> {
        refuse_ambiguity(text)?;
        let canonical = match scheme(text) {
            Some((scheme, _)) if SPECIAL_SCHEMES.contains(&scheme.as_str()) => {
                canonical_special(text)?
            }
            Some((scheme, rest)) => format!("{scheme}:{}", decode_data(rest)?),
            // Decoding must not make a scheme of what had none.
            None if scheme(&decode(text)?).is_some() => return Err(UriError::Syntax),
            None => decode_data(text)?,
        };
        // Once decoded, a second colon would leave it open where the user's name ends.
        if let Some((user_info, _)) =
            authority(&canonical).and_then(|authority| authority.rsplit_once('@'))
            && user_info.matches(':').count() > 1
        {
            return Err(UriError::UserInfo);
        }
        Ok(Self {
            variants: variants(&canonical),
            canonical,
        })
    }

    pub fn as_str(&self) -> &str {
        &self.canonical
    }

    pub fn scheme(&self) -> Option<String> {
        scheme(&self.canonical).map(|(scheme, _)| scheme)
    }

    pub(super) fn variants(&self) -> &[String] {
        &self.variants
    }
}

/// The canonical form of a URI with one of the [`SPECIAL_SCHEMES`].
fn canonical_special(text: &str) -> Result<String, UriError> {
    let mut url = Url::parse(text).map_err(|_| UriError::Syntax)?;
    // Normalising a host can make dots: `。` is one.
    refuse_ambiguity(url.as_str())?;
    // Once decoded, `user%3A@` is a user with an empty password.
    if let Some((user, "")) = decode(url.username())?.split_once(':')
        && url.password().is_none()
    {
        url.set_username(user).map_err(|()| UriError::Syntax)?;
    }
    decode_data(url.as_str())
}

/// The scheme in lower case, and what follows its colon.
fn scheme(text: &str) -> Option<(String, &str)> {
    let (scheme, rest) = text.split_once(':')?;
    let valid = scheme.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && scheme
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '+' | '-' | '.'));
    valid.then(|| (scheme.to_ascii_lowercase(), rest))
}

/// The user info, host and port, if the URI has `//` after its scheme.
pub(super) fn authority(uri: &str) -> Option<&str> {
    let (scheme, rest) = uri.split_once('/')?;
    let rest = rest.strip_prefix('/').filter(|_| scheme.ends_with(':'))?;
    rest.split(['/', '?', '#']).next()
}

fn before_query(text: &str) -> &str {
    text.split(['?', '#']).next().unwrap_or_default()
}

/// Whether a canonical URI has `%2F` before its query.
pub(super) fn has_encoded_slash(canonical: &str) -> bool {
    canonical.contains('%') && before_query(canonical).contains(ENCODED_SLASH)
}

/// Turns each encoded slash before the query into a plain one.
pub(super) fn decode_slashes(text: &str) -> String {
    let (base, query) = text.split_at(before_query(text).len());
    base.replace(ENCODED_SLASH, "/").replace("%2f", "/") + query
}

fn decode(text: &str) -> Result<String, UriError> {
    percent_decode_str(text)
        .decode_utf8()
        .map(String::from)
        .map_err(|_| UriError::Encoding)
}

/// Refuses a URI that servers could resolve in different ways.
fn refuse_ambiguity(text: &str) -> Result<(), UriError> {
    let path = decode(before_query(text))?;
    if path.contains('\\') {
        return Err(UriError::Separator);
    }
    if decode(&path)? != path || path.contains(char::is_control) || text.contains(char::is_control)
    {
        return Err(UriError::Encoding);
    }
    // A server that never looks for `?` would resolve dots after it too.
    let whole = decode(text)?;
    let whole = scheme(&whole).map_or(whole.as_str(), |(_, rest)| rest);
    if whole.split(['/', '\\']).any(is_dot_segment) {
        return Err(UriError::DotSegment);
    }
    if text.trim() != text {
        Err(UriError::Syntax)
    } else {
        Ok(())
    }
}

/// Some servers ignore `;...`, and the spaces around a segment.
pub(super) fn is_dot_segment(segment: &str) -> bool {
    matches!(
        segment.split([';', '?', '#']).next().map(str::trim),
        Some("." | "..")
    )
}

/// Decodes every escape but those of controls, and of the characters that give a URI its structure.
fn decode_data(text: &str) -> Result<String, UriError> {
    let mut out = String::with_capacity(text.len());
    for piece in text.split_inclusive(['/', '?', '#']) {
        let data = piece.trim_end_matches(['/', '?', '#']);
        for letter in decode(data)?.chars() {
            if matches!(letter, '%' | '/' | '?' | '#') || letter.is_control() {
                out.extend(utf8_percent_encode(
                    letter.encode_utf8(&mut [0; 4]),
                    NON_ALPHANUMERIC,
                ));
            } else {
                out.push(letter);
            }
        }
        out.push_str(piece.get(data.len()..).unwrap_or_default());
    }
    Ok(out)
}

/// The URI without the parts that servers often ignore: fragment, query, password, user, port and
/// spare slashes. A rule may name some of these parts, so each is dropped both with and without the
/// others.
fn variants(canonical: &str) -> Vec<String> {
    let base = before_query(canonical);
    let unfragmented = canonical.split('#').next().unwrap_or_default();
    let query = unfragmented.get(base.len()..).unwrap_or_default();
    let (origins, path) = origins(base);
    let mut tidy = String::with_capacity(path.len());
    for (at, segment) in path.split('/').enumerate() {
        if at > 0 && !segment.is_empty() {
            tidy.push('/');
        }
        tidy.push_str(segment);
    }
    let slashes: &[&str] = if path.ends_with('/') {
        &["", "/"]
    } else {
        &[""]
    };
    let mut forms = vec![unfragmented.to_owned(), base.to_owned()];
    for origin in &origins {
        for slash in slashes {
            forms.push([origin.as_str(), &tidy, slash].concat());
            if !query.is_empty() {
                forms.push([origin.as_str(), &tidy, slash, query].concat());
            }
        }
    }
    let equivalents: Vec<_> = forms
        .iter()
        .map(String::as_str)
        .chain([canonical])
        .flat_map(other_spellings)
        .collect();
    forms.extend(equivalents);
    forms.retain(|form| form != canonical);
    forms.sort_unstable();
    forms.dedup();
    forms
}

/// What stands before the path, from the fullest spelling to the barest; and the path.
fn origins(base: &str) -> (Vec<String>, &str) {
    let Some((scheme, rest)) = scheme(base) else {
        return (vec![String::new()], base);
    };
    let Some(rest) = rest.strip_prefix("//") else {
        return (vec![format!("{scheme}:")], rest);
    };
    let (authority, path) = rest
        .split_at_checked(rest.find('/').unwrap_or(rest.len()))
        .unwrap_or_default();
    let (login, address) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let user = match login.split_once(':') {
        Some((user, _)) => format!("{user}@"),
        None => login.to_owned(),
    };
    let mut logins = vec![login, &user, ""];
    logins.dedup();
    let addresses = address_variants(&scheme, address);
    let mut origins = Vec::new();
    for login in logins {
        for address in &addresses {
            origins.push(format!("{scheme}://{login}{address}"));
        }
    }
    (origins, path)
}

/// The spellings of a host and port that a server may take for the same.
fn address_variants(scheme: &str, address: &str) -> Vec<String> {
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => (host, Some(port)),
        _ => (address, None),
    };
    let host = host.trim_end_matches('.');
    let mut variants = vec![address.to_owned()];
    match port {
        Some(port) => {
            variants.push(format!("{host}:{port}"));
            variants.push(format!("{host}:{}", port.trim_start_matches('0')));
        }
        None => variants.push(host.to_owned()),
    }
    if scheme == "file" {
        variants.push(String::new());
    } else if !SPECIAL_SCHEMES.contains(&scheme) {
        variants.push(host.to_owned());
    }
    variants.dedup();
    variants
}
