//! Loading the tests that read labels and known values.

use super::Loader;
use crate::HistoryRead;
use crate::condition::{CallerField, Literal, Operand, Operator, Relation, Root, Test};
use crate::yaml::{Node, Problem};

impl Loader {
    pub(super) fn known_operator(
        &mut self,
        test: &Test,
        node: &Node<'_>,
    ) -> Result<Operator, Problem> {
        if test.ignore_case || test.as_number {
            return Err(
                node.problem("`known` compares exactly, so it takes no `ignore_case` or `as`")
            );
        }
        let name = node.text()?;
        let problem = node
            .problem(format!("nothing adds to the set `{name}`"))
            .hint("name it under `known:`, in the policy of any server");
        self.history_reads.push(HistoryRead {
            name: name.to_owned(),
            is_label: false,
            problem,
        });
        Ok(Operator::Known(name.to_owned()))
    }

    /// Notes each label that `operator` names, so that a misspelt one cannot go unnoticed.
    pub(super) fn note_labels(&mut self, test: &Test, operator: &Operator, node: &Node<'_>) {
        use Relation::{Contains, Equal, In, NotEqual, NotIn};

        let Operator::Relate(Contains | Equal | NotEqual | In | NotIn, Operand::Literal(literal)) =
            operator
        else {
            return;
        };
        if test.path.root != Root::Caller(CallerField::Labels) {
            return;
        }
        let names = match literal {
            Literal::List(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        };
        for name in names {
            if let Literal::Text(name) = name {
                let problem = node
                    .problem(format!("nothing gives the label `{name}`"))
                    .hint("name it under `labels:`, in the policy of any server");
                self.history_reads.push(HistoryRead {
                    name: name.clone(),
                    is_label: true,
                    problem,
                });
            }
        }
    }
}
