//! What `mcp-pep explain` prints of a simulated call, as text or as JSON.

use std::io::{self, Write};

use mcp_pep_policy::{Act, ConditionExplanation, RuleExplanation, Simulated};
use mcp_pep_wire::visible;
use serde_json::json;

pub(super) fn print_outcome(out: &mut impl Write, simulated: &Simulated) -> io::Result<()> {
    let verdict = &simulated.verdict;
    match &verdict.rule {
        Some(rule) => writeln!(out, "decision: {}, by {rule}", verdict.decision)?,
        None => writeln!(out, "decision: {}", verdict.decision)?,
    }
    if let Some(message) = &simulated.message {
        writeln!(out, "          {}", visible(message))?;
    }
    if let Some(result) = &simulated.result {
        writeln!(out, "result:   {}", visible(result))?;
        for Act {
            entry,
            action,
            detector,
            count,
        } in &simulated.acts
        {
            let detector = detector.as_ref().map(|name| format!(" {name}"));
            writeln!(
                out,
                "          {entry}: {action}{} ({count})",
                detector.unwrap_or_default()
            )?;
        }
    }
    if !simulated.labels.is_empty() {
        writeln!(out, "labels:   {}", simulated.labels.join(", "))?;
    }
    for (set, value) in &simulated.known {
        writeln!(out, "known:    {set} has {}", visible(value))?;
    }
    Ok(())
}

pub(super) fn explanation_json(
    server: Option<&str>,
    own_name: Option<&str>,
    simulated: &Simulated,
) -> serde_json::Value {
    let parsed = |json: &String| serde_json::from_str::<serde_json::Value>(json).ok();
    let act_json = |act: &Act| json!({ "entry": act.entry, "action": act.action, "detector": act.detector, "count": act.count });
    let known_json =
        |(set, value): &(String, String)| json!({ "set": set, "value": parsed(value) });
    json!({
        "server": server,
        "own_name": own_name,
        "decision": simulated.verdict.decision,
        "rule": simulated.verdict.rule,
        "message": simulated.message,
        "rules": Vec::from_iter(simulated.rules.iter().map(rule_json)),
        "result": simulated.result.as_ref().and_then(parsed),
        "results": Vec::from_iter(simulated.acts.iter().map(act_json)),
        "labels": simulated.labels,
        "known": Vec::from_iter(simulated.known.iter().map(known_json)),
    })
}

fn rule_json(rule: &RuleExplanation) -> serde_json::Value {
    let mut conditions = Vec::new();
    for condition in &rule.conditions {
        conditions.push(json!({
            "depth": condition.depth,
            "condition": condition.text,
            "is": truth_name(condition.holds),
            "because": condition.because,
        }));
    }
    json!({
        "name": rule.name,
        "effect": rule.effect,
        "is": truth_name(rule.holds),
        "scopes": rule.scopes,
        "has_scopes": rule.has_scopes,
        "approvers": rule.approvers,
        "conditions": conditions,
    })
}

pub(super) fn print_rule(out: &mut impl Write, rule: &RuleExplanation) -> io::Result<()> {
    writeln!(
        out,
        "{} {}: {}",
        rule.effect,
        rule.name,
        truth_name(rule.holds)
    )?;
    if !rule.scopes.is_empty() {
        writeln!(
            out,
            "  {:<8} scopes {}",
            if rule.has_scopes { "held" } else { "lacking" },
            rule.scopes.join(" ")
        )?;
    }
    if let Some(approvers) = &rule.approvers {
        writeln!(out, "  {:<8} {}", "by", visible(approvers))?;
    }
    for ConditionExplanation {
        depth,
        text,
        holds,
        because,
    } in &rule.conditions
    {
        let because = if because.is_empty() {
            String::new()
        } else {
            format!("   ({because})")
        };
        writeln!(
            out,
            "  {:<8} {}{}",
            truth_name(*holds),
            "  ".repeat(*depth),
            visible(&format!("{text}{because}"))
        )?;
    }
    writeln!(out)
}

fn truth_name(holds: Option<bool>) -> &'static str {
    match holds {
        Some(true) => "true",
        Some(false) => "false",
        None => "unknown",
    }
}
