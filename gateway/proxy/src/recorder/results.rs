//! Reporting what was done to a call's result, and what it added to the history.

use std::sync::Arc;

use mcp_pep_audit::record::{AuthorizerAnswer, Outcome, Pairs, ResultAct, Text};
use mcp_pep_policy::{Act, Label};

use super::CallRecorder;

/// What judging has done to one message, or to all of a response's so far.
#[derive(Default)]
pub(crate) struct ResultReport {
    pub(crate) acts: Vec<Act>,
    /// What authorizers said of the latest result.
    pub(crate) authorizers: Vec<AuthorizerAnswer>,
    pub(crate) shadow_acts: Vec<Act>,
    pub(crate) labels: Vec<Arc<Label>>,
    /// The number of values that went into each set.
    pub(crate) known: Vec<(Text, u64)>,
}

impl ResultReport {
    fn is_empty(&self) -> bool {
        self.acts.is_empty()
            && self.authorizers.is_empty()
            && self.shadow_acts.is_empty()
            && self.labels.is_empty()
            && self.known.is_empty()
    }

    pub(super) fn write_to(self, outcome: &mut Outcome) {
        let recorded =
            |acts: &[Act]| (!acts.is_empty()).then(|| acts.iter().map(ResultAct::from).collect());
        outcome.results = recorded(&self.acts);
        outcome.authorizers = (!self.authorizers.is_empty()).then_some(self.authorizers);
        outcome.shadow_results = recorded(&self.shadow_acts);
        outcome.labels_given = (!self.labels.is_empty()).then(|| names(&self.labels));
        outcome.known = (!self.known.is_empty()).then_some(Pairs(self.known));
    }
}

fn names(labels: &[Arc<Label>]) -> Vec<Text> {
    let mut names: Vec<_> = labels.iter().map(|label| Text::from(&label.name)).collect();
    names.dedup();
    names
}

impl CallRecorder {
    pub(crate) fn note_labels_of_call(&mut self, labels: &[Arc<Label>]) {
        let names = names(labels);
        for name in &names {
            self.services.metrics.label_given(&self.server.server, name);
        }
        self.note(|decision| decision.labels_given = Some(names));
    }

    /// Adds one message's report. The total names each entry once, however long a stream lasts.
    pub(crate) fn note_result(&mut self, report: ResultReport) {
        if report.is_empty() {
            return;
        }
        let metrics = &self.services.metrics;
        let server = self.server.server.as_str();
        let total = self.results.get_or_insert_default();
        for act in report.acts {
            metrics.result_act(server, &act);
            act.add_to(&mut total.acts);
        }
        if !report.authorizers.is_empty() {
            total.authorizers = report.authorizers;
        }
        for act in report.shadow_acts {
            act.add_to(&mut total.shadow_acts);
        }
        for label in report.labels {
            if !total.labels.iter().any(|given| given.name == label.name) {
                metrics.label_given(server, &label.name);
                total.labels.push(label);
            }
        }
        for (set, count) in report.known {
            match total.known.iter_mut().find(|(name, _)| *name == set) {
                Some((_, sum)) => *sum += count,
                None => total.known.push((set, count)),
            }
        }
    }
}
