//! OAuth scopes, with the hierarchy of SMART App Launch 2.2.

use foldhash::HashSet;

const URI_PREFIX: &str = "http://smarthealthit.org/fhir/scopes/";
const PERMISSIONS: &str = "cruds";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Patient,
    User,
    System,
}

/// A SMART scope, such as `patient/Observation.rs?category=laboratory`.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Smart {
    level: Level,
    resource: String,
    /// One bit for each of `cruds`.
    permissions: u8,
    constraints: Vec<String>,
}

impl Smart {
    fn level(text: &str) -> Option<(Level, &str)> {
        let (level, rest) = text
            .strip_prefix(URI_PREFIX)
            .unwrap_or(text)
            .split_once('/')?;
        match level {
            "patient" => Some((Level::Patient, rest)),
            "user" => Some((Level::User, rest)),
            "system" => Some((Level::System, rest)),
            _ => None,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (level, rest) = Self::level(text)?;
        let (head, constraints) = match rest.split_once('?') {
            Some((head, query)) => (head, parse_constraints(query)?),
            None => (rest, Vec::new()),
        };
        let (resource, suffix) = head.split_once('.')?;
        let is_type = resource.starts_with(|letter: char| letter.is_ascii_uppercase())
            && resource
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric());
        if !is_type && resource != "*" {
            return None;
        }
        Some(Self {
            level,
            resource: resource.to_owned(),
            permissions: parse_permissions(suffix)?,
            constraints,
        })
    }

    /// The permissions that this scope gives on all that `needed` asks about.
    fn permissions_for(&self, needed: &Self) -> u8 {
        let covers = self.level == needed.level
            && (self.resource == "*" || self.resource == needed.resource)
            && self
                .constraints
                .iter()
                .all(|constraint| needed.constraints.contains(constraint));
        if covers { self.permissions } else { 0 }
    }
}

/// One bit for each letter of `cruds` in `suffix`. They must be in that order.
fn parse_permissions(suffix: &str) -> Option<u8> {
    // The words of v1 come first: `read` is not `r` and `d`.
    let mut rest = match suffix {
        "read" => "rs",
        "write" => "cud",
        "*" => PERMISSIONS,
        letters => letters,
    };
    let mut permissions = 0;
    for (bit, letter) in PERMISSIONS.chars().enumerate() {
        if let Some(after) = rest.strip_prefix(letter) {
            permissions |= 1 << bit;
            rest = after;
        }
    }
    (permissions != 0 && rest.is_empty()).then_some(permissions)
}

/// The `key=value` pairs of a scope's query.
fn parse_constraints(query: &str) -> Option<Vec<String>> {
    let mut constraints = Vec::new();
    for pair in query.split('&') {
        let (key, value) = pair.split_once('=')?;
        if key.is_empty() || value.is_empty() {
            return None;
        }
        constraints.push(pair.to_owned());
    }
    Some(constraints)
}

/// A scope that a policy names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    text: String,
    smart: Option<Smart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScopeError {
    #[error("a scope is one word of visible ASCII, with no quote or backslash")]
    Characters,
    #[error(
        "a SMART scope reads like `patient/Observation.rs`: a type or `*`, then letters of `cruds` in that order"
    )]
    Smart,
}

impl Scope {
    pub fn parse(text: &str) -> Result<Self, ScopeError> {
        if text.is_empty()
            || !text
                .bytes()
                .all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\'))
        {
            return Err(ScopeError::Characters);
        }
        let smart = Smart::parse(text);
        match Smart::level(text) {
            Some((level, rest))
                if smart.is_none() && (level == Level::Patient || rest.contains('.')) =>
            {
                Err(ScopeError::Smart)
            }
            _ => Ok(Self {
                text: text.to_owned(),
                smart,
            }),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn is_for_one_patient(&self) -> bool {
        self.smart
            .as_ref()
            .is_some_and(|smart| smart.level == Level::Patient)
    }
}

/// The scopes that a token grants.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScopeSet {
    plain: HashSet<Box<str>>,
    smart: Vec<Smart>,
}

impl ScopeSet {
    pub fn add(&mut self, scope: &str) {
        match Smart::parse(scope) {
            Some(smart) => self.smart.push(smart),
            None => {
                self.plain.insert(scope.into());
            }
        }
    }

    pub fn covers(&self, needed: &Scope) -> bool {
        let Some(smart) = &needed.smart else {
            return self.plain.contains(needed.as_str());
        };
        let mut granted = 0;
        for scope in &self.smart {
            granted |= scope.permissions_for(smart);
        }
        smart.permissions & !granted == 0
    }

    /// These grants and all that follow from them by a policy's `scope_implies`.
    pub(crate) fn implied(&self, implications: &[(Scope, Vec<Scope>)]) -> Self {
        let mut all = self.clone();
        let mut unused: Vec<_> = implications.iter().collect();
        while let Some(at) = unused.iter().position(|(broad, _)| all.covers(broad)) {
            let (_, narrower) = unused.swap_remove(at);
            for scope in narrower {
                all.add(scope.as_str());
            }
        }
        all
    }
}

impl<'a> FromIterator<&'a str> for ScopeSet {
    fn from_iter<I: IntoIterator<Item = &'a str>>(scopes: I) -> Self {
        let mut grants = Self::default();
        for scope in scopes {
            grants.add(scope);
        }
        grants
    }
}
