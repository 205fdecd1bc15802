//! Random identifiers.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};

use compact_str::CompactString;
use fastrand::Rng;

use crate::encoding::hex_digits;

thread_local! {
    static RNG: RefCell<Rng> = RefCell::new(seeded_rng());
}

/// Returns a random id of 24 hex digits. The id can be predicted, so it must not serve as a secret.
pub fn unique_id() -> CompactString {
    let mut bytes = [0; 12];
    RNG.with_borrow_mut(|rng| rng.fill(&mut bytes));
    let digits = bytes.map(hex_digits);
    CompactString::from_utf8(digits.as_flattened()).unwrap_or_default()
}

/// Seeds a generator from `RandomState`, whose keys come from the operating system.
fn seeded_rng() -> Rng {
    let seed = RandomState::new().hash_one(std::process::id());
    Rng::with_seed(seed)
}
