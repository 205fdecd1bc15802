//! Random identifiers.

use std::collections::HashSet;
use std::thread;

use mcp_pep_common::id::unique_id;

#[test]
fn ids_are_24_hex_digits_and_differ_across_threads() {
    let mut seen = HashSet::new();
    for _ in 0..4 {
        let worker = thread::spawn(|| (0..100).map(|_| unique_id()).collect::<Vec<_>>());
        for id in worker.join().unwrap() {
            assert_eq!(id.len(), 24);
            assert!(id.bytes().all(|byte| byte.is_ascii_hexdigit()), "{id}");
            assert!(seen.insert(id));
        }
    }
}
