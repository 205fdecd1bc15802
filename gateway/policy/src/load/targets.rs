use mcp_pep_wire::Method;

use super::Loader;
use crate::Kind;
use crate::keys;
use crate::pins::Section;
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

impl Loader {
    /// `None` if the entry names no target.
    pub(super) fn targets(
        &mut self,
        fields: &Fields<'_, '_>,
    ) -> Result<Option<Vec<Pattern>>, Problem> {
        if let Some((key, _)) = fields.key("annotations").zip(fields.key("tools")) {
            return Err(key
                .problem("this could mean the tools that match both, or either")
                .hint("keep `tools` or `annotations`, or write two rules"));
        }
        let mut all = fields.read("annotations", |node| self.annotated(node))?;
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
        list.each(|node| {
            let name = node.text()?;
            if kind == Kind::Method && Method::is_reserved(name) {
                let problem = node.problem(format!(
                    "`{name}` is MCP's own, and `methods` is for extensions"
                ));
                return Err(
                    problem.hint("name what it acts on, with `tools`, `prompts` or `resources`")
                );
            }
            let pattern = Pattern::parse(kind, name).map_err(|message| node.problem(message))?;
            if node
                .unquoted()
                .is_some_and(|name| name.contains(char::is_whitespace))
            {
                let problem = node.problem(format!("`{name}` would be read as one name"));
                return Err(problem.hint("list several as [a, b]; if it is one, put it in quotes"));
            }
            self.review_name(node, &pattern);
            Ok(pattern)
        })
    }

    /// A server can say anything of its tools, so only what a person approved is believed.
    fn annotated(&mut self, node: &Node<'_>) -> Result<Vec<Pattern>, Problem> {
        node.fields(&ANNOTATION_KEYS)?;
        let wanted: Vec<_> = node
            .entries()?
            .iter()
            .map(|(name, value)| Ok((name.text()?, value.flag()?)))
            .collect::<Result<_, Problem>>()?;
        if wanted.is_empty() {
            return Err(node.problem("there is no annotation here"));
        }
        let unpinned = || {
            node.problem("annotations are read from pins, and this server has none")
                .hint("set `pins:` and run `mcp-pep pin`")
        };
        let tools = self
            .pins
            .as_ref()
            .ok_or_else(unpinned)?
            .section(Section::Tools)
            .values();
        let tools =
            tools.filter(|tool| wanted.iter().all(|(name, value)| tool.hint(name) == *value));
        let patterns: Vec<_> = tools
            .map(|tool| Pattern::exactly(Kind::Tool, tool.name()))
            .collect();
        if patterns.is_empty() {
            self.report(false, || {
                node.problem("no pinned tool has these annotations")
            });
        }
        Ok(patterns)
    }
}
