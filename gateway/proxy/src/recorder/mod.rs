//! Reporting one call to the audit trail, the metrics and the trace.
//!
//! The steps of a call only tell the recorder what they found. None of them reads it to decide
//! anything. A call whose future is dropped still gets its records, from the recorder's `Drop`.

mod approval;
mod decision;
mod description;
mod outcome;
mod results;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use compact_str::CompactString;
use mcp_pep_audit::record::{Decision, Flattened, ServerFields, Text};
use mcp_pep_auth::caller::Owner;
use mcp_pep_common::net::Peer;
use tokio::time::Instant;

use crate::message::RequestInfo;
use crate::services::{Phase, Services};
use crate::telemetry::Trace;

pub(crate) use outcome::CallEnd;
pub(crate) use results::ResultReport;

/// Dropping a recorder writes whatever its call still lacks in the trail.
pub(crate) struct CallRecorder {
    services: Arc<Services>,
    server: Arc<ServerFields>,
    started: Instant,
    stage: Stage,
    /// What a refusal must echo.
    request: RequestInfo,
    /// This is set once the caller is authenticated.
    owner: Option<Owner>,
    /// True if the call changed something although it is refused, and so is never just counted.
    needs_own_record: bool,
    method_label: &'static str,
    tool_label: Option<CompactString>,
    sent_at: Option<Instant>,
    /// The session that the response opened.
    new_session: Option<Text>,
    /// This is `None` until the request has been described.
    trace: Option<Trace>,
    results: Option<Box<ResultReport>>,
    /// The request for approval that the call has used.
    approval_id: Option<Box<str>>,
}

enum Stage {
    /// The record of the decision is still being filled in.
    Undecided(Box<Decision>),
    Refused,
    /// The decision is in the trail, and the outcome is owed.
    Allowed,
    Finished,
}

impl CallRecorder {
    pub(crate) fn new(
        services: Arc<Services>,
        server: Arc<ServerFields>,
        peer: &Peer,
        call_id: &Text,
        started: Instant,
    ) -> Box<Self> {
        services.open_recorders.fetch_add(1, Ordering::Relaxed);
        let decision = Box::new(Decision {
            call_id: call_id.clone(),
            server: Flattened(Some(server.clone())),
            address: Text::from(&peer.address),
            ..Decision::default()
        });
        Box::new(Self {
            services,
            server,
            started,
            stage: Stage::Undecided(decision),
            request: RequestInfo {
                call_id: call_id.clone(),
                ..RequestInfo::default()
            },
            owner: None,
            needs_own_record: false,
            method_label: "unknown",
            tool_label: None,
            sent_at: None,
            new_session: None,
            trace: None,
            results: None,
            approval_id: None,
        })
    }

    pub(crate) fn request(&self) -> &RequestInfo {
        &self.request
    }

    /// Ends the recording with no record, since a member's recorder takes the call over.
    pub(crate) fn hand_over(&mut self) {
        self.stage = Stage::Finished;
    }

    /// Adds to the record of the decision. Once that is written, this does nothing.
    pub(crate) fn note(&mut self, add: impl FnOnce(&mut Decision)) {
        if let Stage::Undecided(decision) = &mut self.stage {
            add(decision);
        }
    }
}

impl Drop for CallRecorder {
    fn drop(&mut self) {
        if !matches!(self.stage, Stage::Finished) {
            let is_stopping = self.services.current_phase() == Phase::Stopped;
            if self.owner.is_some() {
                self.record_abandoned(if is_stopping { "shutdown" } else { "hang_up" });
            }
            self.finish(if is_stopping {
                CallEnd::Closed("shutdown")
            } else {
                CallEnd::HangUp
            });
        }
        self.services.open_recorders.fetch_sub(1, Ordering::Release);
    }
}
