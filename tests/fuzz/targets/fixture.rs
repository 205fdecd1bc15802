//! A fixed policy and its one caller, for the targets that decide calls.

use mcp_pep_policy::yaml::Source;
use mcp_pep_policy::{Caller, ClaimNames, Context, History, Policy, Target};
use mcp_pep_wire::json::{Depth, Document, Value};

pub struct Fixture {
    pub policy: Policy,
    caller: Caller,
}

impl Fixture {
    pub fn new(policy: &str) -> Self {
        let source = Source {
            name: "fuzz.yaml".into(),
            text: policy.into(),
        };
        let claims = Document::parse(br#"{"sub":"u"}"#, Depth::whole(8)).unwrap();
        Self {
            policy: Policy::compile(&[source]).unwrap(),
            caller: Caller::from_claims("issuer", claims, &ClaimNames::default()).unwrap(),
        }
    }

    pub fn context(&self) -> Context<'_> {
        Context {
            caller: &self.caller,
            workload: None,
            now: Default::default(),
            history: History::not_read(),
        }
    }

    pub fn allows(&self, target: Target<'_>, arguments: Option<Value<'_>>) -> bool {
        let selection = self.policy.select(target, arguments);
        selection.decide(&self.context()).is_ok()
    }
}
