//! The records of the trail. The writer and every reader use these same types.

mod admin;
mod call;
mod explanation;
mod field;
mod gateway;
mod seen_call;
mod values;

use mcp_pep_wire::json::{ObjectWriter, Value};

pub use admin::{AccessRecord, ActionRecord, ConsoleSession, PartyRecord};
pub use call::{
    ApprovalSummary, AuthorizerAnswer, CallerFields, Decision, Mode, Outcome, OutcomeKind,
    RecordedValue, ResultAct, ServerFields, ShadowDecision, Summary, Verdict, VoteSummary,
};
pub use explanation::{NearestRule, Observation};
pub use field::{Flattened, Members, Pairs, Text};
pub use gateway::{
    Checkpoint, DefinitionChanged, FileDisplaced, KeyRotated, PinsInForce, Reload, Retention,
    Start, Stop, StoreLost, TeamFileBroken,
};

pub use crate::key_of;

/// The members that every line has, whatever its type.
pub const LINE_KEYS: [&str; 5] = ["v", "seq", "time", "type", "hash"];

/// The decision of a small call fits in this many bytes.
const TYPICAL_RECORD_BYTES: usize = 768;

/// Declares every type of record: its variant, the struct of its members, and its stored `type`.
macro_rules! records {
    ($($variant:ident($members:ty) = $name:literal,)*) => {
        /// One record, without the `v`, `seq`, `time` and `hash` that every line has.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Record {
            $($variant($members),)*
        }

        /// The `type` of a record, for readers that need not build the whole record.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum RecordType {
            $($variant,)*
        }

        impl RecordType {
            /// The type of a stored line, or `None` if this version does not know it.
            pub(crate) fn of(line: Value<'_>) -> Option<Self> {
                match &*line.get("type")?.text()? {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl Record {
            /// Every value that `type` can have.
            pub const TYPES: &[&str] = &[$($name),*];

            pub fn type_name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name,)*
                }
            }

            /// Writes the record's own members.
            pub fn members(&self) -> ObjectWriter {
                let mut out = ObjectWriter::with_capacity(TYPICAL_RECORD_BYTES);
                match self {
                    $(Self::$variant(members) => members.write_members(&mut out),)*
                }
                out
            }

            /// Reads a stored line. Returns `None` for a type that this version does not know.
            pub fn read(line: Value<'_>) -> Option<Self> {
                Some(match RecordType::of(line)? {
                    $(RecordType::$variant => Self::$variant(Members::from_object(line)),)*
                })
            }
        }
    };
}

records! {
    Decision(Box<Decision>) = "decision",
    Outcome(Outcome) = "outcome",
    Start(Start) = "start",
    Reload(Reload) = "reload",
    Stop(Stop) = "stop",
    Pins(PinsInForce) = "pins",
    DefinitionChanged(DefinitionChanged) = "definition_changed",
    Summary(Summary) = "summary",
    Retention(Retention) = "retention",
    Checkpoint(Checkpoint) = "checkpoint",
    KeyRotated(KeyRotated) = "key_rotated",
    Approval(Box<ActionRecord>) = "approval",
    Block(Box<ActionRecord>) = "block",
    Unblock(Box<ActionRecord>) = "unblock",
    BudgetReset(Box<ActionRecord>) = "budget_reset",
    LabelsCleared(Box<ActionRecord>) = "labels_cleared",
    TeamFileBroken(TeamFileBroken) = "team_file_broken",
    ActBegun(Box<ActionRecord>) = "act_begun",
    ActFailed(Box<ActionRecord>) = "act_failed",
    SignIn(ConsoleSession) = "sign_in",
    SignOut(ConsoleSession) = "sign_out",
    Consent(Box<AccessRecord>) = "consent",
    Connection(Box<AccessRecord>) = "connection",
    Revocation(Box<AccessRecord>) = "revocation",
    StoreLost(StoreLost) = "store_lost",
    LossAccepted(Box<ActionRecord>) = "loss_accepted",
    FileDisplaced(FileDisplaced) = "file_displaced",
}
