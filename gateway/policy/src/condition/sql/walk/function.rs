//! Calls of functions, their windows, and casts.

use sqlparser::ast::{
    ArrayElemTypeDef, DataType, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments, Ident, ObjectName, WindowFrameBound, WindowSpec,
    WindowType,
};

use super::names::{check_name, name_parts};
use super::{Checked, Walker};
use crate::condition::sql::Failure;
use crate::condition::sql::builtins::{is_pure_function, is_type_word};

/// Why a function may be called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Callee {
    BuiltIn,
    Listed,
}

/// The name, if it has one part and no quotes. With quotes, MySQL may look for a stored function.
fn bare_name(name: &ObjectName) -> Option<&str> {
    match name.0.as_slice() {
        [part] => part
            .as_ident()
            .filter(|name| name.quote_style.is_none())
            .map(|name| &*name.value),
        _ => None,
    }
}

impl<'a> Walker<'a> {
    pub(super) fn callee(&self, name: &ObjectName) -> Result<Callee, Failure> {
        if bare_name(name).is_some_and(|name| is_pure_function(name, self.limits.dialect)) {
            Ok(Callee::BuiltIn)
        } else if self.is_listed(&name_parts(name)?) {
            Ok(Callee::Listed)
        } else {
            Err(Failure::violation(format!(
                "`{name}` is not a pure built-in function, and `functions` does not list it"
            )))
        }
    }

    fn is_listed(&self, name: &[&Ident]) -> bool {
        let mut listed = self.limits.functions.iter();
        listed.any(|function| function.matches(name, self.limits.dialect))
    }

    pub(super) fn function(&mut self, function: &'a Function) -> Checked {
        let Function {
            name,
            uses_odbc_syntax: false,
            parameters: FunctionArguments::None,
            args,
            within_group,
            filter,
            null_treatment: None,
            over,
        } = function
        else {
            return Err(Failure::unsupported("this form of call"));
        };
        self.callee(name)?;
        match args {
            FunctionArguments::None => {}
            FunctionArguments::Subquery(query) => self.subquery(query)?,
            FunctionArguments::List(list) => self.argument_list(name, list)?,
        }
        self.sort_keys(within_group)?;
        self.expressions(filter.as_deref())?;
        match over {
            Some(WindowType::WindowSpec(window)) => self.window(window),
            Some(WindowType::NamedWindow(name)) => check_name(name),
            None => Ok(()),
        }
    }

    fn argument_list(&mut self, name: &ObjectName, list: &'a FunctionArgumentList) -> Checked {
        let FunctionArgumentList {
            duplicate_treatment: _,
            args,
            clauses,
        } = list;
        let counts_rows = bare_name(name).is_some_and(|name| name.eq_ignore_ascii_case("count"))
            && matches!(
                args.as_slice(),
                [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]
            );
        if !counts_rows {
            self.arguments(args)?;
        }
        for clause in clauses {
            match clause {
                FunctionArgumentClause::OrderBy(keys) => self.sort_keys(keys)?,
                FunctionArgumentClause::Separator(_) => {}
                _ => {
                    return Err(Failure::unsupported(
                        "a clause among a function's arguments",
                    ));
                }
            }
        }
        Ok(())
    }

    pub(super) fn arguments(&mut self, arguments: &'a [FunctionArg]) -> Checked {
        for argument in arguments {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.expression(expr)?,
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(name)) => {
                    self.all_columns_of(name)?
                }
                _ => return Err(Failure::unsupported("this form of argument")),
            }
        }
        Ok(())
    }

    pub(super) fn window(&mut self, window: &'a WindowSpec) -> Checked {
        let WindowSpec {
            window_name,
            partition_by,
            order_by,
            window_frame,
        } = window;
        window_name.iter().try_for_each(check_name)?;
        self.expressions(partition_by)?;
        self.sort_keys(order_by)?;
        let Some(frame) = window_frame else {
            return Ok(());
        };
        for bound in std::iter::once(&frame.start_bound).chain(&frame.end_bound) {
            match bound {
                WindowFrameBound::CurrentRow => {}
                WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => {
                    self.expressions(offset.as_deref())?
                }
            }
        }
        Ok(())
    }

    /// A cast runs the type's own functions, so a type that is not built in must be listed as one.
    pub(super) fn data_type(&self, data_type: &DataType) -> Checked {
        let element = match data_type {
            DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)) => element,
            other => other,
        };
        let is_allowed = match element {
            DataType::Array(_) => false,
            DataType::Custom(name, modifiers) => {
                modifiers.is_empty()
                    && (bare_name(name).is_some_and(is_type_word)
                        || self.is_listed(&name_parts(name)?))
            }
            built_in => built_in
                .to_string()
                .split([' ', '(', ')', ','])
                .all(|word| is_type_word(word) || word.bytes().all(|byte| byte.is_ascii_digit())),
        };
        if is_allowed {
            return Ok(());
        }
        Err(Failure::unsupported(
            "a cast to a type that is not a common one, nor under `functions`",
        ))
    }
}
