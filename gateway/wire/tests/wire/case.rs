//! Case-insensitive comparison.

use mcp_pep_wire::case::{eq_ignore_case, fold};

#[test]
fn folding_joins_what_any_server_would() {
    for (left, right) in [
        ("Amount", "aMOUNT"),
        ("\u{212a}ey", "key"),
        ("paramſ", "params"),
        ("İd", "id"),
        ("ıd", "ID"),
        ("ς", "Σ"),
        ("ẞ", "ß"),
    ] {
        assert!(eq_ignore_case(left, right), "{left}");
        assert_eq!(fold(left), fold(right));
    }
    for (left, right) in [("é", "e"), ("a_b", "ab"), ("a", "a ")] {
        assert!(!eq_ignore_case(left, right), "{left}");
    }
}
