//! The counts of one row of a report.

use std::io::{self, Read, Write};

use crate::record::Text;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tally {
    pub allowed: u64,
    pub refused: u64,
    /// The calls that `mode: observe` let through, and that enforcing would have refused or held.
    pub would_refuse: u64,
    /// The time of the last record that was counted.
    pub last: Text,
}

impl Tally {
    pub(super) fn at(time: &str) -> Self {
        Self {
            last: time.into(),
            ..Self::default()
        }
    }

    /// The counts in a summary come from the file, so their sum may be anything.
    pub(super) fn add(&mut self, other: &Self) {
        self.allowed = self.allowed.saturating_add(other.allowed);
        self.refused = self.refused.saturating_add(other.refused);
        self.would_refuse = self.would_refuse.saturating_add(other.would_refuse);
        if other.last > self.last {
            self.last.clone_from(&other.last);
        }
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        for count in [self.allowed, self.refused, self.would_refuse] {
            out.write_all(&count.to_le_bytes())?;
        }
        write_bytes(out, self.last.as_bytes())
    }

    /// The reverse of [`Self::write`]. `scratch` spares an allocation.
    pub(super) fn read(input: &mut impl Read, scratch: &mut Vec<u8>) -> io::Result<Self> {
        let allowed = read_number(input)?;
        let refused = read_number(input)?;
        let would_refuse = read_number(input)?;
        read_bytes(input, scratch)?;
        Ok(Self {
            allowed,
            refused,
            would_refuse,
            last: Text::from_utf8(&scratch).map_err(io::Error::other)?,
        })
    }
}

pub(super) fn write_bytes(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&(bytes.len() as u64).to_le_bytes())?;
    out.write_all(bytes)
}

pub(super) fn read_bytes(input: &mut impl Read, bytes: &mut Vec<u8>) -> io::Result<()> {
    bytes.resize(read_number(input)? as usize, 0);
    input.read_exact(bytes)
}

fn read_number(input: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    input.read_exact(&mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}
