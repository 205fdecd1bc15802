//! Running `sqlparser` within bounds on its time and on its stack.

use std::any::TypeId;
use std::cell::Cell;
use std::sync::Once;

use sqlparser::ast::{Expr, Statement};
use sqlparser::dialect::{self, MySqlDialect, PostgreSqlDialect, Precedence, SQLiteDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::lexer::{MAX_DEPTH, TOO_DEEP};
use super::{Dialect, Failure};

/// The parser tries some constructs in several ways, which multiplies its work when they nest.
/// Each retry counts as reading all of the query again.
const MAX_TOKENS_READ_AGAIN: usize = 20_000;
/// Without retries, at most one expression starts at each token. This bound keeps the work for a
/// short query small too, since one call may have many.
const MAX_EXPRESSIONS_PER_TOKEN: usize = 2;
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
        latest_start: Cell::new(None),
        retries: Cell::new(0),
        max_retries: MAX_TOKENS_READ_AGAIN / tokens.len().max(1),
        expressions: Cell::new(0),
        max_expressions: MAX_EXPRESSIONS_PER_TOKEN * tokens.len(),
    };
    let mut parser = Parser::new(&grammar)
        .with_recursion_limit(MAX_DEPTH)
        .with_tokens(tokens);
    let parsed = parser.parse_statement();
    // The parser may take the grammar's error for a wrong guess, and go on with another.
    if grammar.is_over_budget() {
        return Err(Failure::ambiguous(TOO_DEEP));
    }
    let statement = parsed.map_err(unreadable)?;
    parser.expect_token(&Token::EOF).map_err(unreadable)?;
    check(&statement)
}

fn unreadable(error: ParserError) -> Failure {
    match error {
        ParserError::RecursionLimitExceeded => Failure::ambiguous(TOO_DEEP),
        error => Failure::Unknown {
            expected: "valid SQL, in syntax that the gateway can read",
            detail: Some(error.to_string()),
        },
    }
}

/// A database's grammar, with only the extensions that the walk understands, and which stops a
/// parser that goes back too often.
#[derive(Debug)]
struct BoundedGrammar {
    inner: &'static dyn dialect::Dialect,
    /// The token at which the parser last began an expression.
    latest_start: Cell<Option<usize>>,
    retries: Cell<usize>,
    max_retries: usize,
    /// How many expressions the parser has begun, counting those that it began again.
    expressions: Cell<usize>,
    max_expressions: usize,
}

impl BoundedGrammar {
    fn is_over_budget(&self) -> bool {
        self.retries.get() > self.max_retries || self.expressions.get() > self.max_expressions
    }
}

macro_rules! delegate {
    ($(fn $method:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        fn $method(&self, $($argument: $type),*) -> $result {
            self.inner.$method($($argument),*)
        }
    )*};
}

impl dialect::Dialect for BoundedGrammar {
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let start = Some(parser.get_current_index());
        if self.latest_start.replace(start) >= start {
            self.retries.set(self.retries.get() + 1);
        }
        self.expressions.set(self.expressions.get() + 1);
        self.is_over_budget()
            .then_some(Err(ParserError::RecursionLimitExceeded))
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
