//! The checks on an object's keys: none appears twice, and none contains a NUL.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use super::{Error, Fault, Value};

/// Up to this many keys, comparing each pair is cheaper than hashing them.
const MAX_PAIRWISE_KEYS: usize = 12;

/// A 64-bit Bloom filter over each key's length and its first and last bytes. Most objects' keys
/// differ in one of these, and then need no further check. This saves 1.1% of a small call's
/// instructions.
#[derive(Default)]
pub(super) struct KeyBloomFilter {
    seen: u64,
    /// Zero if no two keys can be the same, and none has an escape.
    collisions: u64,
}

impl KeyBloomFilter {
    /// Adds a key. `detail` is that of its node, which is zero unless the key has an escape.
    #[inline(always)]
    pub(super) fn add(&mut self, [first, last]: [u8; 2], length: usize, detail: u32) {
        let bit = 1 << ((usize::from(first) + 5 * usize::from(last) + 9 * (length % 64)) % 64);
        self.collisions |= self.seen & bit | u64::from(detail);
        self.seen |= bit;
    }

    #[inline(always)]
    pub(super) fn needs_check(&self) -> bool {
        self.collisions != 0
    }
}

/// Checks the keys of an object that the Bloom filter could not clear.
pub(super) fn check_keys(object: Value<'_>) -> Result<(), Error> {
    if are_few_and_distinct(object) {
        return Ok(());
    }
    let may_repeat = has_equal_hashes(object);
    let mut seen = HashSet::new();
    for (key, _) in object.pairs() {
        let name = key.text().unwrap_or_default();
        let offset = key.span().start;
        // Parsers in C end the key at the NUL.
        if name.contains('\0') {
            return Err(Error {
                fault: Fault::NulInKey,
                offset,
            });
        }
        if may_repeat && !seen.insert(name) {
            return Err(Error {
                fault: Fault::DuplicateKey,
                offset,
            });
        }
    }
    Ok(())
}

/// Whether the object has few keys, all different and without escapes. This allocates nothing.
fn are_few_and_distinct(object: Value<'_>) -> bool {
    let mut earlier = [""; MAX_PAIRWISE_KEYS];
    for (count, (key, _)) in object.pairs().enumerate() {
        let is_repeat = earlier.iter().take(count).any(|other| *other == key.raw());
        match earlier.get_mut(count) {
            Some(slot) if !is_repeat && !key.has_escapes() => *slot = key.raw(),
            _ => return false,
        }
    }
    true
}

/// Whether two keys have the same hash. A set of very many keys misses the cache at each one, and
/// sorting their hashes does not.
fn has_equal_hashes(object: Value<'_>) -> bool {
    let hasher = RandomState::new();
    let mut hashes: Vec<_> = object
        .members()
        .map(|(key, _)| hasher.hash_one(key))
        .collect();
    hashes.sort_unstable();
    !hashes.is_sorted_by(|one, next| one < next)
}
