//! Truncation, and errors as text.

use std::borrow::Cow;
use std::{error, fmt};

use mcp_pep_common::text::{MAX_TEXT_BYTES, error_chain, truncated};
use proptest::prelude::*;

use crate::support::seeded;

#[test]
fn text_at_the_limit_is_borrowed_and_one_more_byte_is_cut() {
    let longest = "a".repeat(MAX_TEXT_BYTES);
    assert!(matches!(truncated(&longest), Cow::Borrowed(text) if text == longest));
    assert_eq!(truncated(&format!("{longest}b")), format!("{longest}…"));
}

#[test]
fn a_character_that_crosses_the_limit_is_dropped_whole() {
    let start = "a".repeat(MAX_TEXT_BYTES - 1);
    assert_eq!(truncated(&format!("{start}é")), format!("{start}…"));
}

#[derive(Debug)]
struct Nested(&'static str, Option<Box<Nested>>);

impl fmt::Display for Nested {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0)
    }
}

impl error::Error for Nested {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(self.1.as_deref()?)
    }
}

#[test]
fn an_error_chain_lists_causes_outermost_first() {
    let inner = Nested("refused", None);
    assert_eq!(error_chain(&inner), "refused");
    let middle = Nested("connect", Some(Box::new(inner)));
    let outer = Nested("fetch", Some(Box::new(middle)));
    assert_eq!(error_chain(&outer), "fetch: connect: refused");
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn truncation_leaves_the_longest_prefix_that_fits(text in "[aé€😀]{0,200}") {
        let result = truncated(&text);
        if text.len() <= MAX_TEXT_BYTES {
            prop_assert_eq!(&result, &text);
        } else {
            let prefix = result.strip_suffix('…').unwrap();
            let next = text.strip_prefix(prefix).unwrap().chars().next().unwrap();
            prop_assert!(prefix.len() <= MAX_TEXT_BYTES);
            prop_assert!(prefix.len() + next.len_utf8() > MAX_TEXT_BYTES);
        }
    }
}
