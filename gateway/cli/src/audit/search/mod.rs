//! `mcp-pep audit search`: prints the records that meet every filter.

mod options;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::process::ExitCode;

use mcp_pep_audit::reader::StoredRecord;
use mcp_pep_audit::record::{Outcome, RecordType, Verdict, key_of};

use super::members::{call_id, has_verdict};
use super::progress::Progress;
use super::shadow::Summary;
use super::table::Table;
use crate::output::note;

pub(crate) use options::Options;

const BUFFER_BYTES: usize = 1 << 16;

pub(super) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let filter = options.filter()?;
    let trail = options.location.trail()?;
    let progress = RefCell::new(Progress::new(&trail));
    let mut printer = Printer::new(options, &progress);
    let mut advance = |bytes| progress.borrow_mut().advance(bytes);
    let searched = trail.search(&filter, &mut advance, |record| {
        printer.add(record)?;
        Ok(true)
    });
    // What was found is printed even if the search then failed.
    printer.finish()?;
    let unreadable = searched?;
    if printer.count == 0 && !options.shadow {
        note_no_match(options);
    }
    super::ensure_all_read(unreadable)?;
    Ok(ExitCode::SUCCESS)
}

fn note_no_match(options: &Options) {
    note("no record matches");
    if let Some(word) = options.decision.as_deref()
        && !Verdict::NAMES.contains(&word)
    {
        note(&format!(
            "`{word}` was taken for a refusal's reason; the decisions are `allow` and `deny`"
        ));
    }
}

/// Prints the records that passed the filter, after it has applied `--type`, `--outcome` and
/// `--shadow` to them.
struct Printer<'a> {
    options: &'a Options,
    progress: &'a RefCell<Progress>,
    out: BufWriter<StdoutLock<'static>>,
    is_terminal: bool,
    table: Table,
    shadow_summary: Summary,
    /// With `--outcome`, a decision waits here, under its call's id, until the call has ended.
    running: HashMap<String, StoredRecord<'static>>,
    /// The number of records printed.
    count: u64,
}

impl<'a> Printer<'a> {
    fn new(options: &'a Options, progress: &'a RefCell<Progress>) -> Self {
        Self {
            options,
            progress,
            out: BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock()),
            is_terminal: io::stdout().is_terminal(),
            table: Table::default(),
            shadow_summary: Summary::default(),
            running: HashMap::new(),
            count: 0,
        }
    }

    fn add(&mut self, record: StoredRecord<'_>) -> io::Result<()> {
        if self.options.shadow {
            self.shadow_summary.add(&record);
            return Ok(());
        }
        match &self.options.outcome {
            Some(wanted) => self.print_if_ended_as(wanted, record),
            None => self.print(&record),
        }
    }

    /// Prints a call's decision and outcome once the outcome turns out to be `wanted`.
    fn print_if_ended_as(&mut self, wanted: &str, record: StoredRecord<'_>) -> io::Result<()> {
        let call_id = call_id(&record).into_owned();
        if has_verdict(&record, Verdict::Allow) {
            self.running.insert(call_id, record.into_owned());
            return Ok(());
        }
        let Some(outcome) = record.text(key_of!(Outcome, outcome)) else {
            return Ok(());
        };
        let decision = self.running.remove(&call_id);
        if outcome != wanted {
            return Ok(());
        }
        if let Some(decision) = decision {
            self.print(&decision)?;
        }
        self.print(&record)
    }

    fn print(&mut self, record: &StoredRecord<'_>) -> io::Result<()> {
        let is_wanted = match &self.options.kind {
            Some(kind) => record.is(kind),
            None => self.options.json || record.record_type() != Some(RecordType::Checkpoint),
        };
        if !is_wanted {
            return Ok(());
        }
        if self.is_terminal {
            self.progress.borrow_mut().hide();
        }
        self.count += 1;
        if self.options.json {
            writeln!(self.out, "{}", record.root().raw())?;
        } else {
            self.table.add(&mut self.out, record)?;
        }
        if self.is_terminal {
            self.out.flush()?;
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        self.progress.borrow_mut().hide();
        self.table.flush(&mut self.out)?;
        if self.options.shadow {
            self.shadow_summary
                .print(&mut self.out, self.options.json)?;
        }
        self.out.flush()
    }
}
