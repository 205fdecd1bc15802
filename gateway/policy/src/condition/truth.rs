//! Three-valued logic, which also records why a result is unknown.

use super::{Path, Root};

/// Why a condition is unknown: `path` is not `expected`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UnknownCause<'a> {
    pub(crate) path: &'a Path,
    pub(crate) expected: &'static str,
}

impl UnknownCause<'_> {
    pub(crate) fn is_argument(&self) -> bool {
        self.path.root == Root::Arguments
    }
}

/// True, false, or unknown (neither). When a list is filtered, the arguments are not chosen yet,
/// and a condition on them can be both.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Truth<'a> {
    pub(crate) is_true: bool,
    pub(crate) is_false: bool,
    pub(crate) cause: Option<UnknownCause<'a>>,
}

impl<'a> Truth<'a> {
    pub(crate) const TRUE: Self = Self {
        is_true: true,
        is_false: false,
        cause: None,
    };
    pub(crate) const FALSE: Self = Self {
        is_true: false,
        is_false: true,
        cause: None,
    };
    pub(crate) const EITHER: Self = Self {
        is_true: true,
        is_false: true,
        cause: None,
    };

    pub(crate) fn unknown(path: &'a Path, expected: &'static str) -> Self {
        Self {
            is_true: false,
            is_false: false,
            cause: Some(UnknownCause { path, expected }),
        }
    }

    pub(crate) fn is(self, value: bool) -> bool {
        if value { self.is_true } else { self.is_false }
    }

    /// `None` if the result is unknown.
    pub(crate) fn to_option(self) -> Option<bool> {
        (self.is_true || self.is_false).then_some(self.is_true)
    }

    pub(crate) fn and(self, other: Self, favourable: bool) -> Self {
        let is_true = self.is_true && other.is_true;
        let is_false = self.is_false || other.is_false;
        if is_true || is_false {
            return Self {
                is_true,
                is_false,
                cause: None,
            };
        }
        // An argument is blamed only where changing it could help. If both sides must be true, a
        // missing claim on either side means that it cannot.
        let cause = match (self.cause, other.cause) {
            (Some(ours), Some(theirs))
                if ours.is_argument() == favourable && theirs.is_argument() != favourable =>
            {
                Some(theirs)
            }
            (ours, theirs) => ours.or(theirs),
        };
        Self {
            is_true,
            is_false,
            cause,
        }
    }

    pub(crate) fn or(self, other: Self, favourable: bool) -> Self {
        !(!self).and(!other, !favourable)
    }

    /// This result, widened so that it may also be `value`.
    pub(crate) fn or_maybe(self, value: bool) -> Self {
        Self {
            is_true: self.is_true || value,
            is_false: self.is_false || !value,
            cause: None,
        }
    }

    pub(crate) fn all(parts: impl Iterator<Item = Self>, favourable: bool) -> Self {
        let mut all = Self::TRUE;
        for part in parts {
            all = all.and(part, favourable);
            if all.is_false && !all.is_true {
                break;
            }
        }
        all
    }

    pub(crate) fn any(parts: impl Iterator<Item = Self>, favourable: bool) -> Self {
        !Self::all(parts.map(|part| !part), !favourable)
    }
}

impl From<bool> for Truth<'_> {
    fn from(value: bool) -> Self {
        if value { Self::TRUE } else { Self::FALSE }
    }
}

impl std::ops::Not for Truth<'_> {
    type Output = Self;

    fn not(self) -> Self {
        Self {
            is_true: self.is_false,
            is_false: self.is_true,
            ..self
        }
    }
}
