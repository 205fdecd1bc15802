//! The SSE splitter, whole and in chunks, against a plain reading of the stream.
#![no_main]

#[allow(dead_code, reason = "the JSON checks are another target's")]
#[path = "../../../gateway/wire/tests/wire/oracle.rs"]
mod oracle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((sizes, stream)) = bytes.split_first_chunk::<3>() else {
        return;
    };
    oracle::check_sse(stream, &sizes.map(|size| usize::from(size % 16)));
    oracle::check_sse(stream, &[usize::MAX]);
});
