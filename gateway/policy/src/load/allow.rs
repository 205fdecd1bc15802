//! Loading what only an allow has: `only_args`, and a `message` about its arguments.

use super::Loader;
use crate::Path;
use crate::condition::{Condition, OnlyArguments, Root};
use crate::rule::Rule;
use crate::yaml::{Fields, Node, Problem};

impl Loader {
    /// Joins the `only_args` among `fields` to the rule's condition.
    pub(super) fn add_only_arguments(
        &mut self,
        rule: &mut Rule,
        fields: &Fields<'_, '_>,
    ) -> Result<(), Problem> {
        let Some(node) = fields.find("only_args")? else {
            return Ok(());
        };
        let mut names = Vec::new();
        for item in node.items()? {
            names.push(self.argument_name(item)?);
        }
        let mut read = rule.reads.iter().filter_map(Path::argument);
        if let Some(name) = read.find(|name| !names.iter().any(|listed| listed == name)) {
            self.warn(|| {
                node.problem(format!(
                    "`when` reads `args.{name}`, which `only_args` does not list"
                ))
            });
        }
        if let Condition::AllOf(parts) = &mut rule.when {
            parts.push(Condition::OnlyArguments(OnlyArguments(names)));
        }
        Ok(())
    }

    fn argument_name(&mut self, node: &Node<'_>) -> Result<String, Problem> {
        let name = node.text()?;
        if name.starts_with("args.") || name.contains('*') {
            return Err(node
                .problem("expected the name of an argument")
                .hint("write it without `args.` or wildcards, as in `only_args: [to, subject]`"));
        }
        self.review_path(node, &Path::of_argument(name), &[], true);
        Ok(name.to_owned())
    }

    /// Reports an allow's message that no caller can get.
    pub(super) fn review_message(&mut self, rule: &Rule, fields: &Fields<'_, '_>) {
        let reads_arguments = rule.when.only_arguments().is_some()
            || rule.reads.iter().any(|path| path.root == Root::Arguments);
        if let Some(key) = fields.key("message")
            && rule.grants()
            && !reads_arguments
        {
            self.warn(|| {
                key.problem("this allow reads no argument, so its message is never shown")
                    .hint("to tell other callers why they are refused, use a deny")
            });
        }
    }
}
