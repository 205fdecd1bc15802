//! Running `sqlparser` within bounds on its time and on its stack.

use std::any::TypeId;
use std::cell::Cell;
use std::sync::Once;

use sqlparser::ast::{Expr, Statement};
use sqlparser::dialect::{self, MySqlDialect, PostgreSqlDialect, Precedence, SQLiteDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::{Dialect, Failure};

const MAX_DEPTH: usize = 50;
/// The parser tries some constructs in several ways, which takes exponential time when they nest.
const MAX_ATTEMPTS_PER_TOKEN: usize = 4;
/// Every recursive function starts with this much stack, on a new segment if need be. It is enough
/// to drop the deepest tree that the lexer lets through, in a debug build.
const MIN_FREE_STACK: usize = 1 << 20;

/// Parses the tokens as one statement, and hands it to `check`.
pub(super) fn with_statement(
    tokens: Vec<Token>,
    dialect: Dialect,
    check: impl FnOnce(&Statement) -> Result<(), Failure>,
) -> Result<(), Failure> {
    static STACK_SETTINGS: Once = Once::new();
    STACK_SETTINGS.call_once(|| {
        recursive::set_minimum_stack_size(MIN_FREE_STACK);
        recursive::set_stack_allocation_size(8 * MIN_FREE_STACK);
    });
    parse_and_check(tokens, dialect, check)
}

#[recursive::recursive]
fn parse_and_check<F>(tokens: Vec<Token>, dialect: Dialect, check: F) -> Result<(), Failure>
where
    F: FnOnce(&Statement) -> Result<(), Failure>,
{
    let grammar = BoundedGrammar {
        inner: match dialect {
            Dialect::Postgres => &PostgreSqlDialect {},
            Dialect::MySql => &MySqlDialect {},
            Dialect::Sqlite => &SQLiteDialect {},
        },
        attempts_left: Cell::new(tokens.len() * MAX_ATTEMPTS_PER_TOKEN),
    };
    let mut parser = Parser::new(&grammar)
        .with_recursion_limit(MAX_DEPTH)
        .with_tokens(tokens);
    let statement = parser.parse_statement().map_err(unreadable)?;
    parser.expect_token(&Token::EOF).map_err(unreadable)?;
    check(&statement)
}

fn unreadable(error: ParserError) -> Failure {
    match error {
        ParserError::RecursionLimitExceeded => Failure::ambiguous("SQL that is nested less deeply"),
        error => Failure::Unknown {
            expected: "valid SQL, in syntax that the gateway can read",
            detail: Some(error.to_string()),
        },
    }
}

/// A database's grammar, with only the extensions that the walk understands, and with a count of
/// the expressions that the parser may still begin.
#[derive(Debug)]
struct BoundedGrammar {
    inner: &'static dyn dialect::Dialect,
    attempts_left: Cell<usize>,
}

macro_rules! delegate {
    ($(fn $method:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        fn $method(&self, $($argument: $type),*) -> $result {
            self.inner.$method($($argument),*)
        }
    )*};
}

impl dialect::Dialect for BoundedGrammar {
    fn parse_prefix(&self, _: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let Some(attempts_left) = self.attempts_left.get().checked_sub(1) else {
            return Some(Err(ParserError::RecursionLimitExceeded));
        };
        self.attempts_left.set(attempts_left);
        None
    }

    delegate! {
        fn dialect() -> TypeId;
        fn is_identifier_start(letter: char) -> bool;
        fn is_identifier_part(letter: char) -> bool;
        fn is_reserved_for_identifier(keyword: Keyword) -> bool;
        fn is_interval_qualifier(keyword: Keyword) -> bool;
        fn is_column_alias(keyword: &Keyword, parser: &mut Parser) -> bool;
        fn is_table_alias(keyword: &Keyword, parser: &mut Parser) -> bool;
        fn is_table_factor_alias(explicit: bool, keyword: &Keyword, parser: &mut Parser) -> bool;
        fn parse_statement(parser: &mut Parser) -> Option<Result<Statement, ParserError>>;
        fn get_next_precedence(parser: &Parser) -> Option<Result<u8, ParserError>>;
        fn prec_value(precedence: Precedence) -> u8;
        fn require_interval_qualifier() -> bool;
        fn supports_array_typedef_with_brackets() -> bool;
        fn supports_comma_separated_trim() -> bool;
        fn supports_cross_join_constraint() -> bool;
        fn supports_cte_materialization() -> bool;
        fn supports_data_type_signed_suffix() -> bool;
        fn supports_filter_during_aggregation() -> bool;
        fn supports_group_by_expr() -> bool;
        fn supports_group_by_with_modifier() -> bool;
        fn supports_in_table_expression() -> bool;
        fn supports_insert_table_alias() -> bool;
        fn supports_interval_options() -> bool;
        fn supports_is_operator() -> bool;
        fn supports_left_associative_joins_without_parens() -> bool;
        fn supports_limit_comma() -> bool;
        fn supports_notnull_operator() -> bool;
        fn supports_update_order_by() -> bool;
    }
}
