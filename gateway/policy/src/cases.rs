//! A policy's tests: YAML cases of a caller, a call and the expected decision.

use jiff::Timestamp;

use crate::keys;
use crate::yaml::{Node, Problem, Problems, Source};
use crate::{Kind, RefusalReason, SimulatedCall, SimulatedCaller, Verdict};

keys! {
    pub CASES_FILE_KEYS {
        callers: Named(&Map(&CALLER_KEYS)), "Callers that the cases refer to by name.";
        cases (required): List(&Map(&CASE_KEYS)), "Calls, each with the decision that it should get.";
    }
    CASE_KEYS {
        name: Text, "What the report calls this case. Default: its target.";
        caller: Either(&[Text, Map(&CALLER_KEYS)]), "A name under `callers`, or a caller.";
        tool: Text, "The tool that is called.";
        prompt: Text, "The prompt that is asked for.";
        resource: Text, "The URI that is read.";
        method: Text, "The extension method that is called.";
        args: Named(&Anything), "The call's arguments.";
        time: Text, "When the call is made, as in 2027-01-08T22:30:00Z. Default: a Monday, at noon UTC.";
        expect (required): Either(&[Word(&Verdict::DECISIONS), Word(OTHER_EXPECTATIONS)]),
            "The decision, or `deny` for any refusal.";
        rule: Text, "The rule that should decide.";
    }
    CALLER_KEYS {
        user: Text, "`caller.user`. Default test-user.";
        client: Text, "`caller.client`. Default test-client.";
        agent: Text, "`caller.agent`. Default: the client.";
        delegation: List(&Text), "The agents that delegated to this one, nearest first.";
        workload: Text, "`caller.workload`, the name in a client certificate.";
        issuer: Text, "`caller.issuer`. Default test-issuer.";
        roles: List(&Text), "`caller.roles`.";
        scopes: List(&Text), "The token's scopes.";
        claims: Named(&Anything), "Any other claims of the token.";
    }
}

const OTHER_EXPECTATIONS: &[&str] = &["deny", RefusalReason::ApprovalPending.name()];
/// The time of a case that states none: a Monday, at noon UTC. It is fixed, so that a test's result
/// does not depend on when it runs.
const DEFAULT_TIME: Timestamp = Timestamp::constant(1_799_064_000, 0);

#[derive(Debug)]
pub struct Case {
    pub name: String,
    pub line: usize,
    pub trial: SimulatedCall,
    /// A decision, or `deny` for any refusal.
    pub expect: &'static str,
    pub rule: Option<String>,
}

impl Case {
    pub fn read_all(source: &Source) -> Result<Vec<Self>, Problems> {
        let root = source.parse()?;
        let file = root.fields(&CASES_FILE_KEYS)?;
        let mut callers = Vec::new();
        for (name, node) in file.read("callers", Node::entries)?.unwrap_or_default() {
            callers.push((name.text()?, persona(node)?));
        }
        let line_ends: Vec<_> = source
            .body()
            .match_indices('\n')
            .map(|(at, _)| at)
            .collect();
        let mut problems = Problems::default();
        let mut cases = Vec::new();
        for node in file.need("cases")?.each(Ok)? {
            let line = line_ends.partition_point(|end| *end < node.span().start) + 1;
            if let Some(case) = problems.attempt(|| Self::read(node, line, &callers)) {
                cases.push(case);
            }
        }
        problems.or(cases)
    }

    fn read(
        node: &Node<'_>,
        line: usize,
        callers: &[(&str, SimulatedCaller)],
    ) -> Result<Self, Problem> {
        let fields = node.fields(&CASE_KEYS)?;
        let mut targets = Kind::ALL
            .into_iter()
            .filter_map(|kind| Some((kind, fields.get(kind.noun())?)));
        let (Some((kind, target)), None) = (targets.next(), targets.next()) else {
            return Err(
                node.problem("a case has exactly one of `tool`, `prompt`, `resource` and `method`")
            );
        };
        if let Some(key) = fields.key("args").filter(|_| kind == Kind::Resource) {
            return Err(key.problem("a resource's arguments are in its URI"));
        }
        let arguments = fields.read("args", Node::to_json)?;
        let arguments = arguments.as_deref().unwrap_or("{}");
        let now = fields.read("time", timestamp)?.unwrap_or(DEFAULT_TIME);
        let caller = fields.read("caller", |node| caller(node, callers))?;
        let target = target.text()?;
        let trial = SimulatedCall::new(&caller.unwrap_or_default(), kind, target, arguments, now);
        let expectations = [&Verdict::DECISIONS[..], OTHER_EXPECTATIONS].concat();
        let expect = match fields.need("expect")?.one_of("decision", &expectations)? {
            word if word == RefusalReason::ApprovalPending.name() => "require_approval",
            decision => decision,
        };
        let name = fields.read("name", Node::text)?.unwrap_or(target);
        Ok(Self {
            name: name.to_owned(),
            line,
            trial: trial.map_err(|why| node.problem(why))?,
            expect,
            rule: fields.read("rule", Node::text)?.map(str::to_owned),
        })
    }

    pub fn is_met_by(&self, verdict: &Verdict) -> bool {
        let is_refusal = !matches!(verdict.decision, "allow" | "require_approval");
        (verdict.decision == self.expect || (self.expect == "deny" && is_refusal))
            && (self.rule.is_none() || self.rule == verdict.rule)
    }
}

fn timestamp(node: &Node<'_>) -> Result<Timestamp, Problem> {
    node.text()?.parse().map_err(|_| {
        node.problem("expected a time with an offset")
            .hint("write 2027-01-08T22:30:00Z")
    })
}

/// A case's caller: the name of one of `callers`, or a caller written in place.
fn caller(
    node: &Node<'_>,
    callers: &[(&str, SimulatedCaller)],
) -> Result<SimulatedCaller, Problem> {
    let Ok(name) = node.text() else {
        return persona(node);
    };
    if let Some((_, persona)) = callers.iter().find(|(known, _)| *known == name) {
        return Ok(persona.clone());
    }
    let problem = node.problem(format!("there is no `{name}` under `callers`"));
    Err(problem.suggest(name, callers.iter().map(|(known, _)| *known)))
}

fn persona(node: &Node<'_>) -> Result<SimulatedCaller, Problem> {
    let fields = node.fields(&CALLER_KEYS)?;
    let text = |key| Ok(fields.read(key, Node::text)?.map(str::to_owned));
    let texts = |key| {
        fields.read(key, |list| {
            list.items()?
                .iter()
                .map(|item| item.text().map(str::to_owned))
                .collect()
        })
    };
    let claims = fields.read("claims", Node::entries)?.unwrap_or_default();
    Ok(SimulatedCaller {
        issuer: text("issuer")?,
        user: text("user")?,
        client: text("client")?,
        agent: text("agent")?,
        workload: text("workload")?,
        delegation: texts("delegation")?.unwrap_or_default(),
        roles: texts("roles")?,
        scopes: texts("scopes")?.unwrap_or_default(),
        claims: claims
            .iter()
            .map(|(name, value)| Ok((name.text()?.to_owned(), value.to_json()?)))
            .collect::<Result<_, Problem>>()?,
    })
}
