//! The records of a call: its decision and its outcome.

use mcp_pep_policy::{Act, Caller};

use super::field::{members, string_enum};
use super::{Flattened, NearestRule, Observation, Pairs, Text};

string_enum! {
    /// Whether a call was allowed.
    pub enum Verdict {
        Allow = "allow",
        Deny = "deny",
    }
}

string_enum! {
    /// How a server's rules apply, where they are not enforced.
    pub enum Mode {
        Observe = "observe",
    }
}

string_enum! {
    /// How an allowed call ended.
    pub enum OutcomeKind {
        Result = "result",
        ToolError = "tool_error",
        Error = "error",
        Accepted = "accepted",
        HttpError = "http_error",
        Closed = "closed",
        Timeout = "timeout",
        Failed = "failed",
        HangUp = "hang_up",
    }
}

members! {
    /// What a call was, who made it, and whether it was allowed.
    pub struct Decision {
        pub call_id: Text,
        pub server: Flattened<ServerFields>,
        /// The endpoint through which the call came, unless it came to the server's own path.
        pub endpoint: Option<Text>,
        pub address: Text,
        /// The `Origin` header, where it was refused.
        pub origin: Option<Text>,
        pub caller: Flattened<CallerFields>,
        pub workload: Option<Text>,
        pub method: Text,
        pub protocol: Option<Text>,
        pub tool: Option<Text>,
        pub prompt: Option<Text>,
        /// The pseudonyms of the URIs in a `subscriptions/listen`.
        pub subscriptions: Option<Vec<Text>>,
        pub client_name: Option<Text>,
        pub client_version: Option<Text>,
        pub session: Option<Text>,
        pub trace_id: Option<Text>,
        /// The policy's pattern for the resource, since its URI may hold personal data.
        pub resource: Option<Text>,
        /// The pseudonym of the resource's URI.
        pub uri: Option<Text>,
        pub values: Option<Vec<RecordedValue>>,
        /// The full number of values or subscriptions, where some are left out.
        pub values_seen: Option<u64>,
        /// The labels that the caller had, where a rule read them.
        pub labels: Option<Vec<Text>>,
        /// The labels that the call gave before it was sent.
        pub labels_given: Option<Vec<Text>>,
        pub authorizers: Option<Vec<AuthorizerAnswer>>,
        pub shadow: Option<Box<ShadowDecision>>,
        pub observed: Option<Box<Observation>>,
        /// The id of the call whose stream this one resumes.
        pub resumes: Option<Text>,
        pub approval: Option<Box<ApprovalSummary>>,
        pub decision: Option<Verdict>,
        pub reason: Option<Text>,
        pub rule: Option<Text>,
        /// The reason why a token was refused.
        pub cause: Option<Text>,
        pub detail: Option<Text>,
        /// Why the rules refused the call, or would have. It is empty if no allow names the target.
        pub nearest: Option<Vec<NearestRule>>,
        /// The claims of a refused token. Anyone can write these.
        pub unverified: Option<Pairs<Text>>,
    }

    /// One value: a `clear` text, or a `pseudonym` and perhaps a `masked` text.
    pub struct RecordedValue {
        pub name: Text,
        pub clear: Option<Text>,
        pub masked: Option<Text>,
        pub pseudonym: Option<Text>,
    }

    /// How an allowed call ended. A search relies on `call_id` being the first member.
    pub struct Outcome {
        pub call_id: Text,
        /// The session that an `initialize` opened.
        pub session: Option<Text>,
        pub outcome: Option<OutcomeKind>,
        pub code: Option<i32>,
        pub status: Option<u64>,
        pub reason: Option<Text>,
        /// This is true if the upstream may have seen the call.
        pub sent: Option<bool>,
        pub duration_us: u64,
        pub upstream_us: Option<u64>,
        /// The entry under `results` that withheld the result.
        pub rule: Option<Text>,
        pub results: Option<Vec<ResultAct>>,
        /// What authorizers said of the result.
        pub authorizers: Option<Vec<AuthorizerAnswer>>,
        /// What the shadow policy would have done to the result.
        pub shadow_results: Option<Vec<ResultAct>>,
        /// The labels that the result gave.
        pub labels_given: Option<Vec<Text>>,
        /// For each set of known values, how many the result held.
        pub known: Option<Pairs<u64>>,
    }

    /// How often one entry under `results` did one thing. It never says to what.
    pub struct ResultAct {
        pub entry: Text,
        pub action: Text,
        pub detector: Option<Text>,
        pub count: u64,
    }

    /// The last answer of one outside decision point.
    pub struct AuthorizerAnswer {
        pub name: Text,
        pub answer: Text,
        /// The decision point's own reason, or why its answer is unusable.
        pub reason: Option<Text>,
    }

    /// The refusals that were only counted since the last summary.
    pub struct Summary {
        pub server: Option<Text>,
        pub caller: Flattened<CallerFields>,
        pub decision: Option<Verdict>,
        pub reason: Option<Text>,
        pub rule: Option<Text>,
        /// The tool of one caller's refusals. It is absent if they had none, or were for many.
        pub tool: Option<Text>,
        /// The counts, by cause.
        pub unrecorded: Pairs<u64>,
    }

    /// A server's name, and the digest of its policy.
    pub struct ServerFields {
        pub server: Text,
        pub policy: Text,
        /// This is absent where the server's rules are enforced.
        pub mode: Option<Mode>,
    }

    /// The caller, from its verified token.
    pub struct CallerFields {
        pub issuer: Text,
        pub user: Text,
        pub client: Option<Text>,
        pub agent: Option<Text>,
        pub delegation: Option<Vec<Text>>,
    }

    /// What the shadow policy would have decided, beside what the live one did.
    pub struct ShadowDecision {
        pub policy: Text,
        pub live: Text,
        pub decision: Text,
        pub rule: Option<Text>,
    }

    /// The approval that a call waits for or used.
    pub struct ApprovalSummary {
        pub id: Text,
        pub rules: Vec<Text>,
        pub votes: Vec<VoteSummary>,
    }

    /// One operator's vote on an approval.
    pub struct VoteSummary {
        pub approves: bool,
        pub issuer: Text,
        pub reason: Text,
        pub time: Text,
        pub user: Text,
        /// This is `client` for a vote that came from a form in the user's client.
        pub via: Option<Text>,
    }
}

impl Outcome {
    /// The `reason` of a result that only starts a task, or asks for more input.
    pub const UNFINISHED: &str = "unfinished";

    pub fn is_unfinished(&self) -> bool {
        self.reason.as_deref() == Some(Self::UNFINISHED)
    }
}

impl OutcomeKind {
    /// Returns whether the call went wrong. One that its caller left, or a stream that was closed,
    /// did not.
    pub fn is_failure(self) -> bool {
        match self {
            Self::ToolError | Self::Error | Self::HttpError | Self::Timeout | Self::Failed => true,
            Self::Result | Self::Accepted | Self::Closed | Self::HangUp => false,
        }
    }
}

impl Summary {
    /// The key in `unrecorded` that counts lines which a slow log shipper missed.
    pub const MISSING_FROM_STDOUT: &str = "missing_from_stdout";

    /// Returns each cause of refusals, with its count.
    pub fn refusals(&self) -> impl Iterator<Item = &(Text, u64)> {
        let counts = self.unrecorded.0.iter();
        counts.filter(|(cause, _)| cause != Self::MISSING_FROM_STDOUT)
    }
}

impl ResultAct {
    /// Returns the action with any detector, as in `remove` or `redact email`.
    pub fn kind(&self) -> String {
        match &self.detector {
            Some(detector) => format!("{} {detector}", self.action),
            None => self.action.to_string(),
        }
    }
}

impl From<&Act> for ResultAct {
    fn from(act: &Act) -> Self {
        Self {
            entry: Text::from(&act.entry),
            action: Text::const_new(act.action),
            detector: act.detector.as_ref().map(Text::from),
            count: act.count,
        }
    }
}

impl From<&Caller> for CallerFields {
    fn from(caller: &Caller) -> Self {
        let delegation: Vec<Text> = caller.delegation.iter().map(Text::from).collect();
        Self {
            issuer: Text::from(&*caller.issuer),
            user: Text::from(&caller.user),
            client: caller.client.as_ref().map(Text::from),
            agent: caller.agent.as_ref().map(Text::from),
            delegation: (!delegation.is_empty()).then_some(delegation),
        }
    }
}
