//! SIMD scans of JSON text. A mask has one bit for each byte of a block.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x64};

pub(crate) const LANES: usize = 16;
pub(crate) const BLOCK: usize = 64;

/// Pads fewer than [`LANES`] bytes with zeros. Two reads that overlap are faster than a copy.
#[inline(always)]
fn padded(bytes: &[u8]) -> [u8; LANES] {
    let at = |start: usize, part: u64| u128::from(part) << (8 * start);
    let word = if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        at(0, u64::from_le_bytes(*first)) | at(bytes.len() - 8, u64::from_le_bytes(*last))
    } else if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        at(0, u32::from_le_bytes(*first).into())
            | at(bytes.len() - 4, u32::from_le_bytes(*last).into())
    } else {
        bytes
            .iter()
            .rev()
            .fold(0, |word, byte| word << 8 | u128::from(*byte))
    };
    word.to_le_bytes()
}

/// The mask of the quotes, backslashes and control characters. Most runs between them are short, so
/// this uses the baseline instructions and skips the detection of processor features.
#[inline(always)]
fn special_bytes(lanes: [u8; LANES]) -> u64 {
    dispatch!(Level::baseline(), simd => {
        let lanes = u8x16::load_array(simd, lanes);
        (lanes.simd_le(0x1f) | lanes.simd_eq(b'"') | lanes.simd_eq(b'\\')).to_bitmask()
    })
}

/// The length of the prefix with no quote, backslash or control character.
#[inline(always)]
pub(crate) fn plain_run(bytes: &[u8]) -> usize {
    let (whole, tail) = bytes.as_chunks();
    let mut run = 0;
    for lanes in whole {
        let marked = special_bytes(*lanes);
        if marked != 0 {
            return run + marked.trailing_zeros() as usize;
        }
        run += LANES;
    }
    // The padding is marked, as a control character.
    run + special_bytes(padded(tail)).trailing_zeros() as usize
}

/// Finds the ends of short strings that follow each other, from one scan of a block. Each then
/// costs a shift, where a scan of its own would have to wait for the end of the string before it.
/// This saves 10% to 14% of the time to parse dense JSON.
#[derive(Default)]
pub(crate) struct Lookahead {
    start: usize,
    /// The [`special_bytes`] of the block at `start`.
    marked: u64,
}

impl Lookahead {
    /// The [`plain_run`] of the bytes from `start` on, if it ends within a block.
    #[inline(always)]
    pub(crate) fn plain_run(&mut self, bytes: &[u8], start: usize) -> Option<usize> {
        let offset = start.wrapping_sub(self.start);
        let mut marked = if offset < BLOCK {
            self.marked >> offset
        } else {
            0
        };
        if marked == 0 {
            let block: &[u8; BLOCK] = bytes.get(start..)?.first_chunk()?;
            for (index, lanes) in block.as_chunks().0.iter().enumerate() {
                marked |= special_bytes(*lanes) << (index * LANES);
            }
            *self = Self { start, marked };
        }
        (marked != 0).then_some(marked.trailing_zeros() as usize)
    }
}

/// Appends the prefix that [`plain_run`] measures to `out`, and returns the rest.
///
/// JSON inside a string has an escape every few bytes. Storing a whole vector and taking the surplus
/// back spares each short run a call of `memcpy`.
#[inline(always)]
pub(crate) fn copy_plain_run<'a>(bytes: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
    if let Some(lanes) = bytes.first_chunk::<LANES>()
        && let marked @ 1.. = special_bytes(*lanes)
    {
        let run = marked.trailing_zeros() as usize;
        let end = out.len() + run;
        out.extend_from_slice(lanes);
        out.truncate(end);
        return bytes.get(run..).unwrap_or_default();
    }
    let (plain, rest) = bytes.split_at_checked(plain_run(bytes)).unwrap_or_default();
    out.extend_from_slice(plain);
    rest
}

/// The length of a prefix of a string's content that has only plain text and the commonest escapes.
/// It never ends inside an escape, and may leave out up to a block that would have passed.
pub(crate) fn escaped_run(bytes: &[u8]) -> usize {
    dispatch!(Level::new(), simd => {
        let mut run = 0;
        let mut first_is_escaped = 0;
        for block in bytes.as_chunks().0 {
            let block = u8x64::load_array_ref(simd, block);
            let backslashes = block.simd_eq(b'\\').to_bitmask();
            let quotes = block.simd_eq(b'"');
            let escape_starts = escape_starts(backslashes & !first_is_escaped);
            let escaped = escape_starts << 1 | first_is_escaped;
            let must_be_escaped = (quotes | block.simd_le(0x1f)).to_bitmask();
            let letters = block.simd_eq(b'n') | block.simd_eq(b'r') | block.simd_eq(b't');
            let may_be_escaped = (quotes | letters).to_bitmask();
            let stops = must_be_escaped & !escaped | escaped & !(may_be_escaped | backslashes);
            if stops != 0 {
                let place = stops.trailing_zeros();
                return run + place as usize - (escaped >> place & 1) as usize;
            }
            run += BLOCK;
            first_is_escaped = escape_starts >> (BLOCK - 1);
        }
        run - first_is_escaped as usize
    })
}

#[derive(Clone, Copy)]
pub(crate) struct Block<S: Simd>(u8x64<S>);

impl<S: Simd> Block<S> {
    /// The start of `bytes`, with zeros where they run out.
    #[inline(always)]
    pub(crate) fn first_of(simd: S, bytes: &[u8]) -> Self {
        let mut filled = [0; BLOCK];
        let block = bytes.first_chunk().unwrap_or_else(|| {
            if let Some(start) = filled.get_mut(..bytes.len()) {
                start.copy_from_slice(bytes);
            }
            &filled
        });
        Self(u8x64::load_array_ref(simd, block))
    }

    #[inline(always)]
    pub(crate) fn mask_of(self, byte: u8) -> u64 {
        self.0.simd_eq(byte).to_bitmask()
    }

    #[inline(always)]
    pub(crate) fn mask_of_either(self, [one, other]: [u8; 2]) -> u64 {
        (self.0.simd_eq(one) | self.0.simd_eq(other)).to_bitmask()
    }
}

/// The mask of the backslashes that begin an escape: the first, third and so on of each run.
#[inline(always)]
pub(crate) fn escape_starts(backslashes: u64) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let even_starts = backslashes & !(backslashes << 1) & EVEN;
    // The carry of the sum clears each run that starts at an even place, and leaves the others.
    backslashes & (backslashes.wrapping_add(even_starts) ^ EVEN)
}

/// The mask of the bytes from each opening quote up to its closing one: a prefix XOR of `quotes`.
#[inline(always)]
pub(crate) fn string_mask(quotes: u64) -> u64 {
    [1, 2, 4, 8, 16, 32]
        .iter()
        .fold(quotes, |inside, shift| inside ^ inside << shift)
}
