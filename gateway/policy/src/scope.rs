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
        let (head, query) = rest
            .split_once('?')
            .map_or((rest, None), |(head, query)| (head, Some(query)));
        let (resource, suffix) = head.split_once('.')?;
        let is_type = resource.starts_with(|letter: char| letter.is_ascii_uppercase())
            && resource
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric());
        // The words of v1 come first: `read` is not `r` and `d`.
        let mut rest = match suffix {
            "read" => "rs",
            "write" => "cud",
            "*" => PERMISSIONS,
            permissions => permissions,
        };
        let mut permissions = 0;
        for (bit, letter) in PERMISSIONS.chars().enumerate() {
            if let Some(after) = rest.strip_prefix(letter) {
                (permissions, rest) = (permissions | 1 << bit, after);
            }
        }
        let constraints: Vec<_> = query
            .into_iter()
            .flat_map(|query| query.split('&'))
            .map(str::to_owned)
            .collect();
        let is_pair = |text: &String| {
            text.split_once('=')
                .is_some_and(|(key, value)| !key.is_empty() && !value.is_empty())
        };
        let valid = (is_type || resource == "*")
            && permissions != 0
            && rest.is_empty()
            && constraints.iter().all(is_pair);
        valid.then(|| Self {
            level,
            resource: resource.to_owned(),
            permissions,
            constraints,
        })
    }

    /// The letters of `self` that hold for all that `needed` asks about.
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

/// The scopes that a token holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ScopeSet {
    plain: HashSet<Box<str>>,
    smart: Vec<Smart>,
}

impl ScopeSet {
    pub fn add(&mut self, scope: &str) {
        match Smart::parse(scope) {
            Some(smart) => self.smart.push(smart),
            None => drop(self.plain.insert(scope.into())),
        }
    }

    pub fn covers(&self, needed: &Scope) -> bool {
        match &needed.smart {
            None => self.plain.contains(needed.as_str()),
            Some(needed) => {
                needed.permissions
                    & !self
                        .smart
                        .iter()
                        .fold(0, |granted, smart| granted | smart.permissions_for(needed))
                    == 0
            }
        }
    }

    /// These grants and all that follow from them by a policy's `scope_implies`.
    pub(crate) fn implied(&self, implications: &[(Scope, Vec<Scope>)]) -> Self {
        let mut all = self.clone();
        let mut unused: Vec<_> = implications.iter().collect();
        while let Some(at) = unused.iter().position(|(broad, _)| all.covers(broad)) {
            unused
                .swap_remove(at)
                .1
                .iter()
                .for_each(|narrow| all.add(narrow.as_str()));
        }
        all
    }
}

impl<'a> FromIterator<&'a str> for ScopeSet {
    fn from_iter<I: IntoIterator<Item = &'a str>>(scopes: I) -> Self {
        let mut grants = Self::default();
        scopes.into_iter().for_each(|scope| grants.add(scope));
        grants
    }
}
