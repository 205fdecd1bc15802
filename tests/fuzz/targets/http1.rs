//! The reader of HTTP/1.1 responses, whole and in pieces.
#![no_main]

#[path = "../../../gateway/wire/tests/wire/http1_oracle.rs"]
mod oracle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((sizes, stream)) = bytes.split_first_chunk::<3>() else {
        return;
    };
    let sizes = sizes.map(|size| usize::from(size % 32));
    oracle::check(stream, &sizes);
    // The fuzzer would take long to find a whole head.
    for head in [
        "HTTP/1.1 200 OK\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
    ] {
        oracle::check(&[head.as_bytes(), stream].concat(), &sizes);
    }
});
