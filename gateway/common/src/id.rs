//! Random identifiers.

use compact_str::CompactString;

use crate::encoding::hex_digits;

/// A name that will not repeat. It is no secret.
pub fn unique_id() -> CompactString {
    thread_local! {
        static RANDOM: std::cell::RefCell<fastrand::Rng> = {
            use std::hash::BuildHasher;
            fastrand::Rng::with_seed(std::hash::RandomState::new().hash_one(std::process::id())).into()
        };
    }
    let mut bytes = [0; 12];
    RANDOM.with_borrow_mut(|random| random.fill(&mut bytes));
    CompactString::from_utf8(bytes.map(hex_digits).as_flattened()).unwrap_or_default()
}
