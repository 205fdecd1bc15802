//! The client features that `withhold` can keep from a server.

/// Something that a client offers a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    Roots,
    Sampling,
    Elicitation,
}

impl Feature {
    pub const ALL: [Self; 3] = [Self::Roots, Self::Sampling, Self::Elicitation];
    pub const NAMES: [&str; 3] = [
        Self::Roots.name(),
        Self::Sampling.name(),
        Self::Elicitation.name(),
    ];

    /// The name of its capability, which is also the first word of its methods.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Roots => "roots",
            Self::Sampling => "sampling",
            Self::Elicitation => "elicitation",
        }
    }

    /// A key that only this feature's answers have.
    pub(crate) fn answer_key(self) -> &'static str {
        match self {
            Self::Roots => "roots",
            Self::Sampling => "role",
            Self::Elicitation => "action",
        }
    }
}
