//! Reading a YAML file of cases.

use jiff::Timestamp;

use super::{Case, CaseCall, DEFAULT_TIME};
use crate::keys;
use crate::yaml::{Fields, Node, Problem, Problems, Source};
use crate::{AssumedAnswer, Kind, RefusalReason, SimulatedCall, SimulatedCaller, Verdict};

keys! {
    pub CASES_FILE_KEYS {
        callers: Named(&Map(&CALLER_KEYS)), "Callers that the cases refer to by name.";
        cases (required): List(&Map(&CASE_KEYS)), "Calls, each with the decision that it should get.";
    }
    CASE_KEYS {
        name: Text, "What the report calls this case. Default: its target.";
        caller: Either(&[Text, Map(&CALLER_KEYS)]), "The caller: a name under `callers`, or its keys written in place.";
        server: Text, "The server that is called. Default: the one whose policy this file is beside.";
        endpoint: Text, "The endpoint that is called instead, under the names that it shows.";
        tool: Text, "The tool that is called.";
        prompt: Text, "The prompt that is asked for.";
        resource: Text, "The URI that is read.";
        method: Text, "The extension method that is called.";
        args: Named(&Anything), "The call's arguments.";
        time: Text, "When the call is made, as in 2027-01-08T22:30:00Z. Default: a Monday, at noon UTC.";
        labels: List(&Text), "Labels that the caller has before the call.";
        known: Named(&List(&Text)), "For a set's name, values that are known before the call.";
        authorizers: Named(&Word(&AssumedAnswer::WORDS)), "For an authorizer's name, what it answers.";
        result: Anything, "What the server answers: JSON, or a text.";
        expect: Either(&[Word(&Verdict::DECISIONS), Word(OTHER_EXPECTATIONS)]),
            "The decision that the call should get, or `deny` for any refusal.";
        rule: Text, "The rule that should decide.";
        expect_result: Anything, "The result as the caller should get it.";
        expect_labels: List(&Text), "All the labels that the caller should have after the call.";
        calls: List(&Map(&CASE_KEYS)), "A sequence of calls, each of which sees the history that the earlier ones left.";
    }
    CALLER_KEYS {
        user: Text, "The user, as `caller.user` reads it. Default test-user.";
        client: Text, "The OAuth client, as `caller.client` reads it. Default test-client.";
        agent: Text, "The agent, as `caller.agent` reads it. Default: the client.";
        delegation: List(&Text), "The agents that delegated to this one, nearest first.";
        workload: Text, "The name in a client certificate, as `caller.workload` reads it.";
        issuer: Text, "The token's issuer, as `caller.issuer` reads it. Default test-issuer.";
        roles: List(&Text), "The caller's roles, as `caller.roles` reads them.";
        scopes: List(&Text), "The token's scopes.";
        claims: Named(&Anything), "Any other claims of the token.";
    }
}

const OTHER_EXPECTATIONS: &[&str] = &[
    "deny",
    RefusalReason::ApprovalPending.name(),
    RefusalReason::ResultDenied.name(),
];
/// The keys that a sequence may have beside `calls`. Each holds for all of its calls.
const SEQUENCE_KEYS: [&str; 9] = [
    "name",
    "calls",
    "caller",
    "server",
    "endpoint",
    "time",
    "labels",
    "known",
    "authorizers",
];

/// What all the cases of one file are read with.
struct CaseReader<'a> {
    callers: Vec<(&'a str, SimulatedCaller)>,
    line_ends: Vec<usize>,
}

impl Case {
    pub fn read_all(source: &Source) -> Result<Vec<Self>, Problems> {
        let root = source.parse()?;
        let file = root.fields(&CASES_FILE_KEYS)?;
        let mut callers = Vec::new();
        for (name, node) in file.read("callers", Node::entries)?.unwrap_or_default() {
            callers.push((name.text()?, caller_in_place(node)?));
        }
        let line_ends: Vec<_> = source
            .body()
            .match_indices('\n')
            .map(|(at, _)| at)
            .collect();
        let reader = CaseReader { callers, line_ends };
        let mut problems = Problems::default();
        let mut cases = Vec::new();
        for node in file.need("cases")?.each(Ok)? {
            cases.extend(problems.attempt(|| reader.case(node)));
        }
        problems.or(cases)
    }
}

impl CaseReader<'_> {
    fn case(&self, node: &Node<'_>) -> Result<Case, Problem> {
        let fields = node.fields(&CASE_KEYS)?;
        let mut calls = Vec::new();
        if let Some(sequence) = fields.find("calls")? {
            for (key, _) in node.entries()? {
                if !SEQUENCE_KEYS.contains(&key.text()?) {
                    return Err(key.problem("beside `calls`, this key goes into one of them"));
                }
            }
            calls = sequence.each(|call| self.call(call, &fields))?;
        } else {
            calls.push(self.call(node, &Fields::absent(&CASE_KEYS))?);
        }
        let last_target = calls.last().map(|call| call.request.name());
        let name = fields.read("name", Node::text)?.or(last_target);
        let name = name.unwrap_or_default().to_owned();
        if let Some(first) = calls.first_mut()
            && fields.get("calls").is_some()
        {
            first
                .labels
                .extend(labels(&fields, "labels")?.unwrap_or_default());
            first.known.extend(known(&fields)?);
        }
        Ok(Case { name, calls })
    }

    fn call<'n, 's>(
        &self,
        node: &'n Node<'s>,
        sequence: &Fields<'n, 's>,
    ) -> Result<CaseCall, Problem> {
        let fields = node.fields(&CASE_KEYS)?;
        if let Some(key) = fields.key("calls") {
            return Err(key.problem("a sequence cannot hold another"));
        }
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
        if let (Some(key), None) = (fields.key("expect_result"), fields.key("result")) {
            return Err(key.problem("there is no `result` to compare this with"));
        }
        let inherited = |key| fields.get(key).or(sequence.get(key));
        let arguments = fields.read("args", Node::to_json)?;
        let arguments = arguments.as_deref().unwrap_or("{}");
        let now = inherited("time").map_or(Ok(DEFAULT_TIME), timestamp)?;
        let caller = inherited("caller")
            .map(|node| caller(node, &self.callers))
            .transpose()?;
        let request = SimulatedCall::new(
            &caller.unwrap_or_default(),
            kind,
            target.text()?,
            arguments,
            now,
        );
        let mut request = request.map_err(|why| node.problem(why))?;
        for (name, word) in inherited("authorizers")
            .map(Node::entries)
            .transpose()?
            .unwrap_or_default()
        {
            let word = word.one_of("answer", &AssumedAnswer::WORDS)?;
            request
                .answers
                .extend(AssumedAnswer::new(name.text()?, word));
        }
        let expectations = [&Verdict::DECISIONS[..], OTHER_EXPECTATIONS].concat();
        let expect = match fields.need("expect")?.one_of("decision", &expectations)? {
            word if word == RefusalReason::ApprovalPending.name() => "require_approval",
            decision => decision,
        };
        // A call's own `server` or `endpoint` replaces whichever of them its sequence has.
        let has_address = fields.get("server").or(fields.get("endpoint")).is_some();
        let address = if has_address { &fields } else { sequence };
        if let (Some(_), Some(key)) = (address.key("server"), address.key("endpoint")) {
            return Err(key.problem("a call goes to a `server` or an `endpoint`, and not both"));
        }
        Ok(CaseCall {
            line: self
                .line_ends
                .partition_point(|end| *end < node.span().start)
                + 1,
            server: address.read("server", Node::text)?.map(str::to_owned),
            endpoint: address.read("endpoint", Node::text)?.map(str::to_owned),
            request,
            labels: labels(&fields, "labels")?.unwrap_or_default(),
            known: known(&fields)?,
            result: fields.read("result", Node::to_json)?,
            expect,
            rule: fields.read("rule", Node::text)?.map(str::to_owned),
            expect_result: fields.read("expect_result", Node::to_json)?,
            expect_labels: labels(&fields, "expect_labels")?,
        })
    }
}

/// The labels under `key`, sorted.
fn labels(fields: &Fields<'_, '_>, key: &str) -> Result<Option<Vec<String>>, Problem> {
    fields.read(key, |list| {
        let mut names = Vec::new();
        for item in list.items()? {
            names.push(item.text()?.to_owned());
        }
        names.sort();
        names.dedup();
        Ok(names)
    })
}

fn known(fields: &Fields<'_, '_>) -> Result<Vec<(String, String)>, Problem> {
    let mut known = Vec::new();
    for (set, values) in fields.read("known", Node::entries)?.unwrap_or_default() {
        for value in values.items()? {
            known.push((set.text()?.to_owned(), value.to_json()?));
        }
    }
    Ok(known)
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
        return caller_in_place(node);
    };
    if let Some((_, caller)) = callers.iter().find(|(known, _)| *known == name) {
        return Ok(caller.clone());
    }
    let problem = node.problem(format!("there is no `{name}` under `callers`"));
    Err(problem.suggest(name, callers.iter().map(|(known, _)| *known)))
}

fn caller_in_place(node: &Node<'_>) -> Result<SimulatedCaller, Problem> {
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
