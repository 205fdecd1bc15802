//! What a rule is about, and how a call finds its rules.

mod encoded_slash;
mod host;
mod index;
mod matcher;
mod overlap;
mod pattern;
mod syntax;
mod uri;

pub(crate) use index::Index;
pub(crate) use pattern::{Bindings, Pattern};
pub use uri::{Uri, UriError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Tool,
    Prompt,
    Resource,
    Method,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Tool, Self::Prompt, Self::Resource, Self::Method];

    /// The key that names such targets in a policy.
    pub fn key(self) -> &'static str {
        match self {
            Self::Tool => "tools",
            Self::Prompt => "prompts",
            Self::Resource => "resources",
            Self::Method => "methods",
        }
    }

    /// Hands the target of this kind and name to `evaluate`. Fails if its URI is refused.
    pub(crate) fn with_target<T>(
        self,
        name: &str,
        evaluate: impl FnOnce(Target<'_>) -> T,
    ) -> Result<T, UriError> {
        Ok(match self {
            Self::Tool => evaluate(Target::Tool(name)),
            Self::Prompt => evaluate(Target::Prompt(name)),
            Self::Method => evaluate(Target::Method(name)),
            Self::Resource => evaluate(Target::Resource(&Uri::parse(name)?)),
        })
    }

    pub fn noun(self) -> &'static str {
        self.key().trim_end_matches('s')
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    Tool(&'a str),
    Prompt(&'a str),
    Resource(&'a Uri),
    /// An extension's method.
    Method(&'a str),
}

impl<'a> Target<'a> {
    pub fn kind(self) -> Kind {
        match self {
            Self::Tool(_) => Kind::Tool,
            Self::Prompt(_) => Kind::Prompt,
            Self::Resource(_) => Kind::Resource,
            Self::Method(_) => Kind::Method,
        }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Tool(name) | Self::Prompt(name) | Self::Method(name) => name,
            Self::Resource(uri) => uri.as_str(),
        }
    }

    /// Whether this is a URI with an encoded `/` before its query.
    pub(crate) fn has_encoded_slash(self) -> bool {
        matches!(self, Self::Resource(resource) if uri::has_encoded_slash(resource.as_str()))
    }

    /// The name, then whatever else a lenient server might take it to mean.
    pub(crate) fn spellings(self) -> impl Iterator<Item = &'a str> {
        let variants = if let Self::Resource(uri) = self {
            uri.variants()
        } else {
            &[]
        };
        std::iter::once(self.name()).chain(variants.iter().map(String::as_str))
    }
}
