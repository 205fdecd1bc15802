//! Fixed-point amounts for budgets.

use std::fmt;

use mcp_pep_wire::Decimal;

const DECIMALS: usize = 18;
const ONE: u128 = 10_u128.pow(DECIMALS as u32);
/// The largest amount, scaled. It leaves room to add up many of them.
const MAX_SCALED: u128 = 10_u128.pow(18) * ONE;

/// What a budget counts: an exact number from 0 to 10^18, with up to 18 decimals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount(pub u128);

impl Amount {
    pub const ONE: Self = Self(ONE);
    pub(crate) const EXPECTED: &str = "a number from 0 to 10^18, with at most 18 decimals";

    pub(crate) fn of(number: &Decimal<'_>) -> Option<Self> {
        let text = number.to_string();
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let scaled: u128 = format!("{whole}{fraction:0<DECIMALS$}").parse().ok()?;
        (fraction.len() <= DECIMALS && scaled <= MAX_SCALED).then_some(Self(scaled))
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// The difference, or zero if `other` is larger.
    #[must_use]
    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:0DECIMALS$}", self.0 / ONE, self.0 % ONE);
        out.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}
