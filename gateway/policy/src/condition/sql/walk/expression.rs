//! Expressions.

use sqlparser::ast::{
    AccessExpr, BinaryOperator, CaseWhen, CastKind, CeilFloorKind, DateTimeField, Expr, InTarget,
    Interval, Subscript, TypedString, UnaryOperator, Value,
};

use super::names::name_parts;
use super::{Checked, Walker, supported};
use crate::condition::sql::{Dialect, Failure};

impl<'a> Walker<'a> {
    pub(super) fn expressions(
        &mut self,
        expressions: impl IntoIterator<Item = &'a Expr>,
    ) -> Checked {
        expressions
            .into_iter()
            .try_for_each(|expr| self.expression(expr))
    }

    /// Walks operands in a loop, since a chain such as `a OR b OR …` is as deep as it is long.
    pub(super) fn expression(&mut self, expr: &'a Expr) -> Checked {
        let mut pending = Vec::new();
        self.node(expr, &mut pending)?;
        while let Some(operand) = pending.pop() {
            self.node(operand, &mut pending)?;
        }
        Ok(())
    }

    /// Checks one node, and adds its operands to `pending`.
    #[recursive::recursive]
    fn node(&mut self, expr: &'a Expr, pending: &mut Vec<&'a Expr>) -> Checked {
        match expr {
            Expr::Identifier(name) => self.column(&[name])?,
            Expr::CompoundIdentifier(parts) => self.column(&parts.iter().collect::<Vec<_>>())?,
            Expr::CompoundFieldAccess { root, access_chain } => {
                self.subscripts(root, access_chain, pending)?
            }
            Expr::Value(literal) => supported(is_literal(&literal.value), "this kind of literal")?,
            Expr::Function(function) => self.function(function)?,
            Expr::Subquery(subquery)
            | Expr::Exists {
                subquery,
                negated: _,
            } => self.subquery(subquery)?,
            Expr::In {
                expr,
                target,
                negated: _,
                global: false,
            } => {
                pending.push(expr);
                match target {
                    InTarget::List(items) => pending.extend(items),
                    InTarget::Subquery(subquery) => self.subquery(subquery)?,
                    _ => return Err(Failure::unsupported("`IN` without a list or a subquery")),
                }
            }
            Expr::Cast {
                kind: CastKind::Cast | CastKind::DoubleColon,
                expr,
                data_type,
                format: None,
            } => {
                self.data_type(data_type)?;
                pending.push(expr);
            }
            // Before anything but a string, the database takes the type's name for a column's.
            Expr::TypedString(TypedString {
                data_type,
                value,
                uses_odbc_syntax: false,
            }) if matches!(value.value, Value::SingleQuotedString(_)) => {
                self.data_type(data_type)?
            }
            Expr::Interval(interval) => pending.push(self.interval_value(interval)?),
            Expr::Collate { expr, collation } => {
                name_parts(collation)?;
                pending.push(expr);
            }
            _ => supported(
                add_operands(expr, pending),
                "an expression or operator of this query",
            )?,
        }
        Ok(())
    }

    /// Checks `t.a[1]`. Any other field selection, as in `(t).f`, can call a function.
    fn subscripts(
        &mut self,
        root: &'a Expr,
        chain: &'a [AccessExpr],
        pending: &mut Vec<&'a Expr>,
    ) -> Checked {
        let mut chain = chain.iter().peekable();
        if let Expr::Identifier(first) = root {
            let mut parts = vec![first];
            while let Some(AccessExpr::Dot(Expr::Identifier(part))) = chain.peek() {
                parts.push(part);
                chain.next();
            }
            self.column(&parts)?;
        } else {
            pending.push(root);
        }
        for access in chain {
            match access {
                AccessExpr::Subscript(Subscript::Index { index }) => pending.push(index),
                _ => return Err(Failure::unsupported("the selection of a field")),
            }
        }
        Ok(())
    }

    /// The operand of an `INTERVAL`. Where the database has no such form, it reads a column of that
    /// name.
    fn interval_value(&self, interval: &'a Interval) -> Result<&'a Expr, Failure> {
        let is_string = match &*interval.value {
            Expr::Value(literal) => matches!(literal.value, Value::SingleQuotedString(_)),
            _ => false,
        };
        let is_interval = match self.limits.dialect {
            Dialect::Postgres => is_string,
            Dialect::MySql => true,
            Dialect::Sqlite => false,
        };
        supported(is_interval, "this form of `INTERVAL`")?;
        Ok(&interval.value)
    }
}

/// Adds the operands of a node that only computes a value from them. Returns false for other nodes.
fn add_operands<'a>(expr: &'a Expr, pending: &mut Vec<&'a Expr>) -> bool {
    let mut add = |operands: &[&'a Expr]| pending.extend(operands);
    match expr {
        Expr::Nested(expr)
        | Expr::IsNull(expr)
        | Expr::IsNotNull(expr)
        | Expr::IsTrue(expr)
        | Expr::IsNotTrue(expr)
        | Expr::IsFalse(expr)
        | Expr::IsNotFalse(expr)
        | Expr::IsUnknown(expr)
        | Expr::IsNotUnknown(expr)
        | Expr::UnaryOp {
            op:
                UnaryOperator::Plus
                | UnaryOperator::Minus
                | UnaryOperator::Not
                | UnaryOperator::BitwiseNot,
            expr,
        }
        | Expr::Extract {
            field: _,
            syntax: _,
            expr,
        }
        | Expr::Ceil {
            expr,
            field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
        }
        | Expr::Floor {
            expr,
            field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
        } => add(&[expr]),
        Expr::BinaryOp { left, op, right }
        | Expr::AnyOp {
            left,
            compare_op: op,
            right,
            is_some: _,
        }
        | Expr::AllOp {
            left,
            compare_op: op,
            right,
        } if is_pure_operator(op) => add(&[left, right]),
        Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right)
        | Expr::AtTimeZone {
            timestamp: left,
            time_zone: right,
        }
        | Expr::Position {
            expr: left,
            r#in: right,
        }
        | Expr::RLike {
            negated: _,
            expr: left,
            pattern: right,
            regexp: _,
        } => add(&[left, right]),
        Expr::Between {
            expr,
            negated: _,
            low,
            high,
        } => add(&[expr, low, high]),
        Expr::Like {
            negated: _,
            any: _,
            expr,
            pattern,
            escape_char,
        }
        | Expr::ILike {
            negated: _,
            any: _,
            expr,
            pattern,
            escape_char,
        }
        | Expr::SimilarTo {
            negated: _,
            expr,
            pattern,
            escape_char,
        } => {
            add(&[expr, pattern]);
            pending.extend(escape_char.as_deref());
        }
        Expr::Substring {
            expr,
            substring_from,
            substring_for,
            special: _,
            shorthand: _,
        } => {
            add(&[expr]);
            pending.extend(substring_from.as_deref());
            pending.extend(substring_for.as_deref());
        }
        Expr::Trim {
            trim_where: _,
            trim_what,
            expr,
            trim_characters,
        } => {
            add(&[expr]);
            pending.extend(trim_what.as_deref());
            pending.extend(trim_characters.iter().flatten());
        }
        Expr::Case {
            case_token: _,
            end_token: _,
            operand,
            conditions,
            else_result,
        } => {
            for CaseWhen { condition, result } in conditions {
                add(&[condition, result]);
            }
            pending.extend(operand.as_deref());
            pending.extend(else_result.as_deref());
        }
        Expr::Tuple(items) => pending.extend(items),
        Expr::Array(array) if array.named => pending.extend(&array.elem),
        Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => {
            pending.extend(sets.iter().flatten())
        }
        _ => return false,
    }
    true
}

fn is_literal(value: &Value) -> bool {
    matches!(
        value,
        Value::Number(..)
            | Value::SingleQuotedString(_)
            | Value::Boolean(_)
            | Value::Null
            | Value::Placeholder(_)
    )
}

fn is_pure_operator(operator: &BinaryOperator) -> bool {
    use BinaryOperator::*;
    matches!(
        operator,
        Plus | Minus
            | Multiply
            | Divide
            | Modulo
            | PGExp
            | StringConcat
            | Gt
            | Lt
            | GtEq
            | LtEq
            | Spaceship
            | Eq
            | NotEq
            | Is
            | IsNot
            | And
            | Or
            | BitwiseOr
            | BitwiseAnd
            | BitwiseXor
            | PGOverlap
            | PGRegexMatch
            | PGRegexIMatch
            | PGRegexNotMatch
            | PGRegexNotIMatch
            | Arrow
            | LongArrow
            | HashArrow
            | HashLongArrow
            | AtAt
            | AtArrow
            | ArrowAt
            | Question
            | QuestionAnd
            | QuestionPipe
    )
}
