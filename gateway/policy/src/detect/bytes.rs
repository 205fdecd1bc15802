//! Tests of many bytes at once.
//!
//! Crafted text can have `secrets` judge a value of 256 bytes after every few bytes. These tests have
//! no branch for each byte, so they compile to vector instructions or to a look-up.

use std::ops::RangeInclusive;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// The number of bytes that [`mask_of`] tests at once.
pub(super) const BLOCK: usize = 64;

/// One bit for each byte of the block that is in `range`, starting with the lowest bit.
#[inline(always)]
pub(super) fn mask_of(block: &[u8; BLOCK], range: RangeInclusive<u8>) -> u64 {
    dispatch!(Level::baseline(), simd => {
        let bytes = u8x64::load_array_ref(simd, block);
        (bytes.simd_ge(*range.start()) & bytes.simd_le(*range.end())).to_bitmask()
    })
}

/// Whether some byte passes `test`. It reads all the bytes, so it is for short values.
#[inline]
pub(super) fn any_byte(bytes: &[u8], test: impl Fn(&u8) -> bool) -> bool {
    bytes.iter().fold(false, |any, byte| any | test(byte))
}

#[inline]
pub(super) fn all_bytes(bytes: &[u8], test: impl Fn(&u8) -> bool) -> bool {
    !any_byte(bytes, |byte| !test(byte))
}

/// Whether `bytes` has `part`, in any letter case.
pub(super) fn contains(bytes: &[u8], part: &str) -> bool {
    let part = part.as_bytes();
    let (Some(first), Some(last)) = (part.first(), part.last()) else {
        return true;
    };
    // The two cases of a letter differ only in this bit.
    let resembles = |byte: &u8, wanted: &u8| byte | 0x20 == wanted | 0x20;
    let last_bytes = bytes.get(part.len() - 1..).unwrap_or_default();
    let has_both_ends = bytes
        .iter()
        .zip(last_bytes)
        .fold(false, |any, (start, end)| {
            any | (resembles(start, first) & resembles(end, last))
        });
    has_both_ends
        && bytes
            .windows(part.len())
            .any(|window| window.eq_ignore_ascii_case(part))
}

/// A set of bytes, as a table.
pub(super) struct ByteSet([bool; 256]);

impl ByteSet {
    /// The ASCII letters and digits, and `others`.
    #[expect(
        clippy::indexing_slicing,
        reason = "a byte is below the table's length"
    )]
    pub(super) const fn alphanumeric_and(mut others: &[u8]) -> Self {
        let mut table = [false; 256];
        let mut byte = 0_u8;
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric();
            byte += 1;
        }
        while let [other, rest @ ..] = others {
            table[*other as usize] = true;
            others = rest;
        }
        Self(table)
    }

    pub(super) fn has(&self, byte: u8) -> bool {
        self.0.get(usize::from(byte)) == Some(&true)
    }
}
