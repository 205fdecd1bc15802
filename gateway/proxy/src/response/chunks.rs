//! The pieces of a response that have been read and not yet passed on.

use bytes::Bytes;
use smallvec::SmallVec;

/// Most responses come in one piece.
pub(super) type Chunks = SmallVec<[Bytes; 1]>;

pub(super) fn joined(mut chunks: Chunks) -> Bytes {
    if chunks.len() > 1 {
        chunks.concat().into()
    } else {
        chunks.pop().unwrap_or_default()
    }
}
