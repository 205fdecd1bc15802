//! The `--since` and `--until` options of the commands that read the trail.

use clap::Args;
use jiff::Timestamp;
use mcp_pep_audit::reader::{Filter, Period, parse_time};

#[derive(Args)]
pub(crate) struct PeriodOptions {
    /// From this time on: 2027-01-01T18:00:00+01:00, a UTC date or time, or an age such as 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
}

impl PeriodOptions {
    pub(crate) fn period(&self) -> Period {
        Period::new(self.since, self.until)
    }

    pub(crate) fn filter(&self) -> Filter {
        Filter::between(self.since, self.until)
    }
}
