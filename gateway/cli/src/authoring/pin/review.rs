//! Which changes a person approves, by flags or by answers.

use std::io::{self, BufRead, IsTerminal, Write};

use clap::Args;
use mcp_pep_policy::pins::{Pins, Section};
use mcp_pep_wire::visible;

use super::changes::Change;
use super::report::print_change;
use crate::output::{Stdout, counted};

#[derive(Args)]
pub(super) struct ToolFilter {
    /// Approve the change to this tool, and no other change [repeatable]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["except_tool", "finish"])]
    tool: Vec<String>,
    /// Approve every change but the one to this tool [repeatable]
    #[arg(long, value_name = "NAME", conflicts_with = "finish")]
    except_tool: Vec<String>,
}

impl ToolFilter {
    pub(super) fn is_set(&self) -> bool {
        self.names().next().is_some()
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.tool.iter().chain(&self.except_tool)
    }

    /// A misspelt exception would approve the very change that it was meant to keep out.
    pub(super) fn ensure_known(&self, lock: &Pins, fresh: &Pins) -> anyhow::Result<()> {
        for name in self.names() {
            anyhow::ensure!(
                lock.contains(Section::Tools, name) || fresh.contains(Section::Tools, name),
                "neither the server nor its lock file has a tool `{}`",
                visible(name)
            );
        }
        Ok(())
    }

    pub(super) fn selects(&self, change: &Change) -> bool {
        let is_among = |names: &[String]| names.iter().any(|name| change.tool() == Some(name));
        (self.tool.is_empty() || is_among(&self.tool)) && !is_among(&self.except_tool)
    }
}

/// Asks about changes that have been shown, and returns those that are declined. `whose` names the
/// server.
pub(super) fn ask_about<'c>(
    out: &mut Stdout,
    changes: &[&'c Change],
    whose: &str,
) -> io::Result<Vec<&'c Change>> {
    let mut question = format!(
        "Approve {} of {whose}? [y/N]",
        counted(changes.len(), "change")
    );
    if changes.len() > 1 {
        question.push_str(" (or e to decide one by one)");
    }
    match ask(out, &question)?.as_str() {
        "y" | "yes" => Ok(Vec::new()),
        "e" | "each" => ask_about_each(out, changes),
        _ => Ok(changes.to_vec()),
    }
}

fn ask_about_each<'c>(out: &mut Stdout, changes: &[&'c Change]) -> io::Result<Vec<&'c Change>> {
    let mut declined = Vec::new();
    for (change, number) in changes.iter().zip(1..) {
        writeln!(out)?;
        print_change(out, change)?;
        let question = format!(
            "Approve {} ({number} of {})?",
            change.title(),
            changes.len()
        );
        if !confirm(out, &question)? {
            declined.push(*change);
        }
    }
    Ok(declined)
}

pub(super) fn confirm(out: &mut Stdout, question: &str) -> io::Result<bool> {
    let answer = ask(out, &format!("{question} [y/N]"))?;
    Ok(matches!(answer.as_str(), "y" | "yes"))
}

/// Returns the answer in lower case. It is empty if there is none.
fn ask(out: &mut Stdout, question: &str) -> io::Result<String> {
    write!(out, "{question} ")?;
    out.flush()?;
    // A person who cannot see the question would wait for the command, and it for them.
    if out.is_closed() && io::stdin().is_terminal() {
        return Ok(String::new());
    }
    let answer = io::stdin().lock().lines().next().transpose()?;
    Ok(answer.unwrap_or_default().trim().to_lowercase())
}
