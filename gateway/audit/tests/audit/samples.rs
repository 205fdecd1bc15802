//! One record of each type. No struct here has `..`, so a new field must be added to its sample.

use std::sync::Arc;

use mcp_pep_audit::record::*;

/// Supplies the values of the samples' fields.
pub(crate) struct Samples<'a> {
    /// The texts, which are used in turn.
    pub(crate) texts: &'a [String],
    pub(crate) number: u64,
    /// Each bit, in turn, decides one flag or whether one optional member is present.
    pub(crate) bits: u64,
    pub(crate) texts_used: usize,
}

/// One record of each type, with every optional member present.
pub(crate) fn full_records() -> Vec<Record> {
    let mut samples = Samples {
        texts: &["x".into()],
        number: 7,
        bits: u64::MAX,
        texts_used: 0,
    };
    samples.records()
}

impl Samples<'_> {
    pub(crate) fn records(&mut self) -> Vec<Record> {
        vec![
            Record::Decision(self.decision()),
            Record::Outcome(Outcome {
                call_id: self.text(),
                session: self.optional_text(),
                outcome: self.flag().then_some(OutcomeKind::ToolError),
                code: self.flag().then_some(self.number as i32),
                status: self.flag().then_some(self.number),
                reason: self.optional_text(),
                sent: self.optional(Self::flag),
                duration_us: self.number,
                upstream_us: self.flag().then_some(self.number),
                rule: self.optional_text(),
                results: self.optional_list(Self::act),
                authorizers: self.optional_list(Self::answer),
                shadow_results: self.optional_list(Self::act),
                labels_given: self.optional_list(Self::text),
                known: self.optional(|samples| {
                    // A policy's names have no NUL, and no key of the trail may.
                    let set = samples.text().replace('\0', "");
                    Pairs(vec![(set.into(), samples.number)])
                }),
            }),
            Record::Start(Start {
                version: self.text(),
                policies: self.pairs(),
            }),
            Record::Reload(Reload {
                result: self.text(),
                policies: self.optional(Self::pairs),
                detail: self.optional_text(),
            }),
            Record::Stop(Stop),
            Record::Pins(PinsInForce {
                server: self.text(),
                pins: self.text(),
                approved_by: self.text(),
                approved_at: self.text(),
                next_approved_by: self.optional_text(),
                next_approved_at: self.optional_text(),
            }),
            Record::DefinitionChanged(DefinitionChanged {
                server: self.text(),
                kind: self.text(),
                tool: self.optional_text(),
                prompt: self.optional_text(),
                template: self.optional_text(),
                skill: self.optional_text(),
                change: self.text(),
                pins: self.text(),
            }),
            Record::Summary(Summary {
                server: self.optional_text(),
                caller: Flattened(self.optional(Self::caller)),
                decision: self.flag().then_some(Verdict::Deny),
                reason: self.optional_text(),
                rule: self.optional_text(),
                tool: self.optional_text(),
                unrecorded: Pairs(vec![("expired".into(), self.number)]),
            }),
            Record::Retention(Retention {
                file: self.number / 2,
                through: self.number,
            }),
            Record::Checkpoint(Checkpoint {
                chain: self.text(),
                head: self.text(),
                signature: self.text(),
                key: self.optional_text(),
            }),
            Record::KeyRotated(KeyRotated {
                kind: self.text(),
                from: self.text(),
                to: self.text(),
            }),
            Record::Approval(self.action()),
            Record::Block(self.action()),
            Record::Unblock(self.action()),
            Record::BudgetReset(self.action()),
            Record::LabelsCleared(self.action()),
            Record::TeamFileBroken(TeamFileBroken {
                server: self.text(),
                serving: self.flag(),
            }),
            Record::ActBegun(self.action()),
            Record::ActFailed(self.action()),
            Record::SignIn(self.session()),
            Record::SignOut(self.session()),
            Record::Consent(self.access()),
            Record::Connection(self.access()),
            Record::Revocation(self.access()),
            Record::StoreLost(StoreLost {
                blocks_restored: self.number,
                volatile: self.flag(),
            }),
            Record::LossAccepted(self.action()),
            Record::FileDisplaced(FileDisplaced {
                file: self.number / 2,
                how: self.text(),
                through: self.number,
            }),
        ]
    }

    fn decision(&mut self) -> Box<Decision> {
        Box::new(Decision {
            call_id: self.text(),
            server: Flattened(self.optional(Self::server)),
            endpoint: self.optional_text(),
            address: self.text(),
            origin: self.optional_text(),
            caller: Flattened(self.optional(Self::caller)),
            workload: self.optional_text(),
            method: self.text(),
            protocol: self.optional_text(),
            tool: self.optional_text(),
            prompt: self.optional_text(),
            subscriptions: self.optional_list(Self::text),
            client_name: self.optional_text(),
            client_version: self.optional_text(),
            session: self.optional_text(),
            trace_id: self.optional_text(),
            resource: self.optional_text(),
            uri: self.optional_text(),
            values: self.optional_list(Self::value),
            values_seen: self.flag().then_some(self.number),
            labels: self.optional_list(Self::text),
            labels_given: self.optional_list(Self::text),
            authorizers: self.optional_list(Self::answer),
            shadow: self.optional(Self::shadow),
            observed: self.optional(Self::observation),
            resumes: self.optional_text(),
            approval: self.optional(Self::approval),
            decision: self.flag().then_some(Verdict::Allow),
            reason: self.optional_text(),
            rule: self.optional_text(),
            cause: self.optional_text(),
            detail: self.optional_text(),
            nearest: self.optional_list(Self::nearest_rule),
            unverified: self.optional(Self::pairs),
        })
    }

    fn observation(&mut self) -> Box<Observation> {
        Box::new(Observation {
            decision: self.text(),
            rule: self.optional_text(),
            granted_by: self.optional_text(),
            roles: self.optional_list(Self::text),
            resources: self.optional_list(Self::text),
            types: self.optional(Self::pairs),
        })
    }

    fn nearest_rule(&mut self) -> NearestRule {
        NearestRule {
            rule: self.text(),
            effect: self.text(),
            because: self.list(Self::text),
        }
    }

    fn act(&mut self) -> ResultAct {
        ResultAct {
            entry: self.text(),
            action: self.text(),
            detector: self.optional_text(),
            count: self.number,
        }
    }

    fn server(&mut self) -> Arc<ServerFields> {
        Arc::new(ServerFields {
            server: self.text(),
            policy: self.text(),
            mode: self.flag().then_some(Mode::Observe),
        })
    }

    fn caller(&mut self) -> Arc<CallerFields> {
        Arc::new(CallerFields {
            issuer: self.text(),
            user: self.text(),
            client: self.optional_text(),
            agent: self.optional_text(),
            delegation: self.optional_list(Self::text),
        })
    }

    fn value(&mut self) -> RecordedValue {
        RecordedValue {
            name: self.text(),
            clear: self.optional_text(),
            masked: self.optional_text(),
            pseudonym: self.optional_text(),
        }
    }

    fn answer(&mut self) -> AuthorizerAnswer {
        AuthorizerAnswer {
            name: self.text(),
            answer: self.text(),
            reason: self.optional_text(),
        }
    }

    fn shadow(&mut self) -> Box<ShadowDecision> {
        Box::new(ShadowDecision {
            policy: self.text(),
            live: self.text(),
            decision: self.text(),
            rule: self.optional_text(),
        })
    }

    fn approval(&mut self) -> Box<ApprovalSummary> {
        Box::new(ApprovalSummary {
            id: self.text(),
            rules: self.list(Self::text),
            votes: self.list(Self::vote),
        })
    }

    fn vote(&mut self) -> VoteSummary {
        VoteSummary {
            approves: self.flag(),
            issuer: self.text(),
            reason: self.text(),
            time: self.text(),
            user: self.text(),
            via: self.optional_text(),
        }
    }

    fn action(&mut self) -> Box<ActionRecord> {
        Box::new(ActionRecord {
            approval_id: self.optional_text(),
            asked_in: self.optional_text(),
            server: self.optional_text(),
            target: self.optional_text(),
            vote: self.optional_text(),
            via: self.optional_text(),
            rule: self.optional_text(),
            key: self.optional_list(Self::text),
            party: self.optional(Self::party),
            labels: self.optional_list(Self::text),
            act: self.optional_text(),
            result: self.optional_text(),
            detail: self.optional_text(),
            act_id: self.text(),
            issuer: self.text(),
            user: self.text(),
            why: self.text(),
        })
    }

    fn party(&mut self) -> PartyRecord {
        PartyRecord {
            kind: self.text(),
            name: self.text(),
            issuer: self.optional_text(),
        }
    }

    fn session(&mut self) -> ConsoleSession {
        ConsoleSession {
            issuer: self.text(),
            user: self.text(),
        }
    }

    fn access(&mut self) -> Box<AccessRecord> {
        Box::new(AccessRecord {
            issuer: self.text(),
            user: self.text(),
            server: self.optional_text(),
            client: self.optional_text(),
            client_name: self.optional_text(),
            resource: self.optional_text(),
            scopes: self.optional_list(Self::text),
            grant_id: self.optional_text(),
            via: self.optional_text(),
            cause: self.optional_text(),
        })
    }

    fn pairs(&mut self) -> Pairs<Text> {
        Pairs(vec![("b".into(), self.text()), ("a".into(), self.text())])
    }

    fn text(&mut self) -> Text {
        self.texts_used += 1;
        self.texts[self.texts_used % self.texts.len()]
            .as_str()
            .into()
    }

    fn flag(&mut self) -> bool {
        self.bits = self.bits.rotate_right(1);
        self.bits & 1 == 1
    }

    fn optional<T>(&mut self, make: fn(&mut Self) -> T) -> Option<T> {
        self.flag().then(|| make(self))
    }

    fn optional_text(&mut self) -> Option<Text> {
        self.optional(Self::text)
    }

    /// A list of up to two elements.
    fn list<T>(&mut self, make: fn(&mut Self) -> T) -> Vec<T> {
        (0..2).filter_map(|_| self.optional(make)).collect()
    }

    fn optional_list<T>(&mut self, make: fn(&mut Self) -> T) -> Option<Vec<T>> {
        self.flag().then(|| self.list(make))
    }
}
