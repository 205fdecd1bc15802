//! A report as CSV (RFC 4180), in which no text of a caller's can become a formula.

use std::io::{self, Write};

use mcp_pep_audit::report::Row;
use mcp_pep_wire::visible;

use super::fields::{COUNT_NAMES, Fields, TEXT_NAMES};

/// Some spreadsheets also start a formula with the full-width forms.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

pub(super) fn write_header(out: &mut impl Write) -> io::Result<()> {
    write!(
        out,
        "{},{}\r\n",
        TEXT_NAMES.join(","),
        COUNT_NAMES.join(",")
    )
}

pub(super) fn write_row(out: &mut impl Write, row: &Row<'_>) -> io::Result<()> {
    let fields = Fields::of(row);
    for text in fields.texts() {
        write_text(out, text)?;
        out.write_all(b",")?;
    }
    match fields.counts() {
        Some([allowed, refused, would_refuse]) => {
            write!(out, "{allowed},{refused},{would_refuse}\r\n")
        }
        None => out.write_all(b",,\r\n"),
    }
}

/// Tabs and line ends are spelled out, and a leading `'` tells a spreadsheet that a cell is text.
fn write_text(out: &mut impl Write, text: &str) -> io::Result<()> {
    if is_plain(text) {
        return out.write_all(text.as_bytes());
    }
    // Where the locale separates cells by `;`, each part becomes a cell, whatever the quotes say.
    let mut cell = String::new();
    for part in visible(text).split_inclusive(';') {
        if starts_formula(part) || is_numeric(part) {
            cell.push('\'');
        }
        cell.push_str(&part.replace('"', "\"\""));
    }
    write!(out, "\"{cell}\"")
}

fn is_plain(text: &str) -> bool {
    let is_special = |byte: u8| !byte.is_ascii_graphic() || b"\",;".contains(&byte);
    !text.bytes().any(is_special) && !starts_formula(text) && !is_numeric(text)
}

fn starts_formula(text: &str) -> bool {
    text.trim_start_matches([' ', '"'])
        .starts_with(FORMULA_STARTS)
}

/// A spreadsheet would round a long id of digits, or take it for a date.
fn is_numeric(text: &str) -> bool {
    let is_part = |byte: u8| byte.is_ascii_digit() || b".,-/:eE%".contains(&byte);
    text.starts_with(|letter: char| letter.is_ascii_digit()) && text.bytes().all(is_part)
}
