//! Loading the targets of a rule, a rate limit or a budget.

use mcp_pep_wire::Method;

use super::Loader;
use crate::Kind;
use crate::keys;
use crate::pins::{Definition, Section};
use crate::target::Pattern;
use crate::yaml::{Fields, Node, Problem};

keys! {
    pub(super) ANNOTATION_KEYS {
        readOnlyHint: Flag, "The tool says that it changes nothing.";
        destructiveHint: Flag, "The tool says that it may destroy something.";
        idempotentHint: Flag, "The tool says that repeating a call has no further effect.";
        openWorldHint: Flag, "The tool says that it reaches outside its own system.";
    }
}

pub(super) const NO_TARGET_HINT: &str =
    "add `tools`, `prompts`, `resources` or `methods`; `tools: [\"*\"]` is every tool";

/// Which way to err where the two pinned versions of a tool differ in their annotations.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// The entry allows or trusts, so it is about a tool only if every version has the annotations.
    Grant,
    /// The entry is about a tool if any version has them.
    Restrict,
}

impl Loader {
    /// The patterns that an entry names; `None` if it names no target.
    pub(super) fn targets(
        &mut self,
        fields: &Fields<'_, '_>,
        purpose: Purpose,
    ) -> Result<Option<Vec<Pattern>>, Problem> {
        if let Some(key) = fields.find_key("annotations")?
            && fields.find_key("tools")?.is_some()
        {
            return Err(key
                .problem("this could mean the tools that match both, or either")
                .hint("keep `tools` or `annotations`, or write two rules"));
        }
        let mut all = fields.read("annotations", |node| self.annotated(node, purpose))?;
        for kind in Kind::ALL {
            if let Some(patterns) = fields.read(kind.key(), |list| self.patterns(kind, list))? {
                all.get_or_insert_default().extend(patterns);
            }
        }
        self.set_review_targets(all.as_deref().unwrap_or_default());
        Ok(all)
    }

    pub(super) fn patterns(
        &mut self,
        kind: Kind,
        list: &Node<'_>,
    ) -> Result<Vec<Pattern>, Problem> {
        list.each(|node| self.pattern(kind, node))
    }

    fn pattern(&mut self, kind: Kind, node: &Node<'_>) -> Result<Pattern, Problem> {
        let name = node.text()?;
        if kind == Kind::Method && Method::named(name).is_of_skills() {
            // Such a rule was once the only way to grant these methods, so it must still load.
            self.warn(|| {
                node.problem(format!("no rule under `methods` applies to `{name}`"))
                    .hint("name the skills' URIs under `resources`")
            });
        } else if kind == Kind::Method && Method::is_reserved(name) {
            let message = format!("`{name}` is MCP's own, and `methods` is for extensions");
            let hint = "name what it acts on, with `tools`, `prompts` or `resources`";
            return Err(node.problem(message).hint(hint));
        }
        let pattern = Pattern::parse(kind, name).map_err(|message| node.problem(message))?;
        if node.unquoted().is_some() && name.contains(char::is_whitespace) {
            let problem = node.problem(format!("`{name}` would be read as one name"));
            return Err(problem.hint("list several as [a, b]; if it is one, put it in quotes"));
        }
        self.review_name(node, &pattern);
        Ok(pattern)
    }

    /// The pinned tools that have these annotations. A server can say anything of its tools, so
    /// only what a person approved is believed.
    fn annotated(&mut self, node: &Node<'_>, purpose: Purpose) -> Result<Vec<Pattern>, Problem> {
        node.fields(&ANNOTATION_KEYS)?;
        let mut wanted = Vec::new();
        for (name, value) in node.entries()? {
            wanted.push((name.text()?, value.flag()?));
        }
        if wanted.is_empty() {
            return Err(node.problem("there is no annotation here"));
        }
        let Some(pins) = &self.pins else {
            return Err(node
                .problem("annotations are read from pins, and this server has none")
                .hint("set `pins:` and run `mcp-pep pin`"));
        };
        let mut patterns = Vec::new();
        let has_annotations =
            |tool: &Definition| wanted.iter().all(|(name, value)| tool.hint(name) == *value);
        let names = pins.names(Section::Tools);
        for tool in names.filter_map(|name| pins.get(Section::Tools, name)) {
            let is_selected = match purpose {
                Purpose::Grant => tool.definitions().all(has_annotations),
                Purpose::Restrict => tool.definitions().any(has_annotations),
            };
            if is_selected {
                patterns.push(Pattern::exactly(Kind::Tool, tool.name()));
            }
        }
        if patterns.is_empty() {
            self.warn(|| node.problem("no pinned tool has these annotations"));
        }
        Ok(patterns)
    }
}
