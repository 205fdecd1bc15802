//! Printing for people.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

const COLUMN_GAP: usize = 2;

/// Standard output for a command that must finish and give its verdict even if the reader leaves,
/// as `head` does. From then on, what is written is dropped.
pub(crate) struct Stdout {
    stream: io::Stdout,
    is_closed: bool,
}

pub(crate) fn stdout() -> Stdout {
    Stdout {
        stream: io::stdout(),
        is_closed: false,
    }
}

impl Stdout {
    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed
    }

    fn attempt(&mut self, write: impl FnOnce(&mut io::Stdout) -> io::Result<()>) -> io::Result<()> {
        if self.is_closed {
            return Ok(());
        }
        match write(&mut self.stream) {
            Err(error) if is_closed_pipe(&error) => {
                self.is_closed = true;
                Ok(())
            }
            result => result,
        }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|stream| stream.write_all(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(io::Stdout::flush)
    }
}

pub(crate) fn is_closed_pipe(error: &(dyn Error + 'static)) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Prints a line on standard error. Unlike `eprintln!`, it cannot panic.
pub(crate) fn note(text: &str) {
    writeln!(io::stderr(), "{text}").ok();
}

pub(crate) fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Returns the count with its noun, as in "1 rule" or "2 rules".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Prints one row of a table that is printed as it comes. A long cell pushes the rest along.
pub(crate) fn row(out: &mut impl Write, widths: &[usize], cells: &[&str]) -> io::Result<()> {
    let mut line = String::with_capacity(160);
    for (at, cell) in cells.iter().enumerate() {
        let cell = mcp_pep_wire::visible(cell);
        line.push_str(&cell);
        let padding = match widths.get(at) {
            Some(width) => width.saturating_sub(cell.chars().count()),
            None => 0,
        };
        line.extend(std::iter::repeat_n(' ', padding + COLUMN_GAP));
    }
    writeln!(out, "{}", line.trim_end())
}

/// Prints a table whose rows are all known, so that its columns fit them.
pub(crate) fn table<const N: usize>(out: &mut impl Write, rows: &[[String; N]]) -> io::Result<()> {
    table_with_widths(out, &column_widths(rows), rows)
}

pub(crate) fn table_with_widths<const N: usize>(
    out: &mut impl Write,
    widths: &[usize],
    rows: &[[String; N]],
) -> io::Result<()> {
    for cells in rows {
        row(out, widths, &cells.each_ref().map(String::as_str))?;
    }
    Ok(())
}

/// Returns the width of each column's widest cell, as it is printed.
pub(crate) fn column_widths<const N: usize>(rows: &[[String; N]]) -> [usize; N] {
    let mut widths = [0; N];
    for cells in rows {
        for (width, cell) in widths.iter_mut().zip(cells) {
            *width = mcp_pep_wire::visible(cell).chars().count().max(*width);
        }
    }
    widths
}
