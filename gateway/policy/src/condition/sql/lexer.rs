//! Splitting a query into tokens. `sqlparser` has a tokenizer, but it guesses where a database's
//! settings or version decide what is a string, a comment or code. This one refuses there.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::builtins::is_syntax;
use super::{Dialect, Failure};

const MAX_BYTES: usize = 64 * 1024;
/// Each level of a tree takes a word or an operator, so this also bounds the depth of a chain such
/// as `1 + 1 + …`, which the parser builds in a loop but which is dropped by recursion.
const MAX_WORDS_AND_OPERATORS: usize = 2000;
/// The parser recurses on joins without counting. MySQL and SQLite take no more than this.
const MAX_JOINS: usize = 64;
const TOO_LARGE: &str =
    "SQL of at most 64 KiB, with at most 2,000 words and operators and 64 joins";
/// Of parentheses here, and of the parser's recursion.
pub(super) const MAX_DEPTH: usize = 50;
pub(super) const TOO_DEEP: &str = "SQL that is nested less deeply";
/// Longer than any known operator, so that a long run of signs is not scanned again and again.
const MAX_OPERATOR_LENGTH: usize = 8;
/// PostgreSQL cuts a longer name short.
const MAX_POSTGRES_NAME_BYTES: usize = 63;

const PLAIN_COMMENT: &str = "SQL whose comments are closed and plain: no nesting, hint, `/*!` or `;`, and a space after `--`";
const PLAIN_STRING: &str =
    "SQL whose strings are closed, with no prefix and no backslash before a quote";
const PLAIN_NAME: &str = "SQL whose quoted names are closed, with no prefix, quote or backslash";
const PLAIN_NUMBER: &str = "SQL whose numbers are decimal, and apart from the words around them";

pub(super) fn tokenize(query: &str, dialect: Dialect) -> Result<Vec<Token>, Failure> {
    if query.len() > MAX_BYTES {
        return Err(Failure::ambiguous(TOO_LARGE));
    }
    if query.contains(|letter: char| letter.is_control() && !is_space(letter)) {
        return Err(Failure::ambiguous("SQL with no control characters"));
    }
    let mut lexer = Lexer {
        rest: query,
        dialect,
        tokens: Vec::new(),
        words_and_operators: 0,
        joins: 0,
        depth: 0,
    };
    while lexer.skip_to_token()? {
        let token = lexer.token()?;
        lexer.push(token)?;
    }
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    rest: &'a str,
    dialect: Dialect,
    tokens: Vec<Token>,
    words_and_operators: usize,
    joins: usize,
    depth: usize,
}

impl<'a> Lexer<'a> {
    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(bytes).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, accepts: impl Fn(char) -> bool) -> &'a str {
        self.take(
            self.rest
                .find(|letter| !accepts(letter))
                .unwrap_or(self.rest.len()),
        )
    }

    /// Takes the text up to `end`, and skips `end` too.
    fn take_until(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    fn skip(&mut self, start: &str) -> bool {
        let rest = self.rest.strip_prefix(start);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// Skips spaces and comments, and returns whether a token follows.
    fn skip_to_token(&mut self) -> Result<bool, Failure> {
        loop {
            self.take_while(is_space);
            let plain_comment = if self.skip("--") {
                self.line_comment()
            } else if self.skip("/*") {
                self.block_comment()
            } else {
                return Ok(!self.rest.is_empty());
            };
            // Some servers split their input at every `;` before the database sees it.
            if plain_comment.is_none_or(|comment| comment.contains(';')) {
                return Err(Failure::ambiguous(PLAIN_COMMENT));
            }
        }
    }

    /// MySQL reads `--1` as two signs, and only PostgreSQL ends a comment at a carriage return.
    fn line_comment(&mut self) -> Option<&'a str> {
        let comment = self
            .take_while(|letter| letter != '\n')
            .trim_end_matches('\r');
        let is_code =
            self.dialect == Dialect::MySql && comment.starts_with(|letter| !is_space(letter));
        (!is_code && !comment.contains('\r')).then_some(comment)
    }

    /// Only PostgreSQL nests comments. MySQL runs `/*! */` and hints, and MariaDB `/*M! */`.
    fn block_comment(&mut self) -> Option<&'a str> {
        let comment = self.take_until("*/")?;
        let is_nested = comment.contains("/*") || comment.ends_with('/');
        let is_code = ["!", "+", "M!"]
            .iter()
            .any(|mark| comment.starts_with(mark));
        (!is_nested && !is_code).then_some(comment)
    }

    fn token(&mut self) -> Result<Token, Failure> {
        let follows_name = match self.tokens.last() {
            Some(Token::Word(word)) => word.keyword == Keyword::NoKeyword,
            _ => false,
        };
        match (self.rest.as_bytes(), self.dialect) {
            ([b'\'', ..], _) => self.string(),
            ([b'"', ..], _) => self.quoted_name('"', "\""),
            ([b'`', ..], Dialect::MySql | Dialect::Sqlite) => self.quoted_name('`', "`"),
            ([b'[', ..], Dialect::Sqlite) => self.quoted_name('[', "]"),
            ([b'0'..=b'9', ..], _) => self.number(),
            ([b'.', b'0'..=b'9', ..], _) if !follows_name => self.number(),
            // MySQL's clients put parameters into the text themselves, and can make names of them.
            ([b'$', b'0'..=b'9', ..], Dialect::Postgres) | ([b'?', ..], Dialect::Sqlite) => {
                self.parameter()
            }
            _ if self.rest.starts_with(is_word_part) => self.word(),
            _ => self.symbol(),
        }
    }

    /// Whether `\'` ends a string depends on a setting of PostgreSQL and of MySQL.
    fn string(&mut self) -> Result<Token, Failure> {
        let mut parts = Vec::new();
        while self.skip("'") {
            match self.take_until("'") {
                Some(part) if self.dialect == Dialect::Sqlite || !part.ends_with('\\') => {
                    parts.push(part)
                }
                _ => return Err(Failure::ambiguous(PLAIN_STRING)),
            }
        }
        Ok(Token::SingleQuotedString(parts.join("'")))
    }

    /// MySQL and SQLite may take `"a"` for a string. Reading it as a name only refuses more.
    fn quoted_name(&mut self, open: char, close: &str) -> Result<Token, Failure> {
        self.take(1);
        match self.take_until(close) {
            Some(name) if !name.contains('\\') && !self.rest.starts_with(close) => {
                self.name(name, Some(open))
            }
            _ => Err(Failure::ambiguous(PLAIN_NAME)),
        }
    }

    fn name(&self, name: &str, quote: Option<char>) -> Result<Token, Failure> {
        if self.dialect == Dialect::Postgres && name.len() > MAX_POSTGRES_NAME_BYTES {
            return Err(Failure::ambiguous("SQL whose names have at most 63 bytes"));
        }
        Ok(Token::make_word(name, quote))
    }

    fn word(&mut self) -> Result<Token, Failure> {
        let word = self.take_while(is_word_part);
        // A prefix changes how what follows is read, as in `E'…'` and `U&"…"`.
        if self.rest.starts_with(['\'', '$'])
            || (word.eq_ignore_ascii_case("u") && self.rest.starts_with('&'))
        {
            return Err(Failure::ambiguous(
                "SQL with no prefix on a string or a name, and no `$` in a name",
            ));
        }
        let mut token = self.name(word, None)?;
        if let Token::Word(word) = &mut token {
            match (word.keyword, self.dialect) {
                (Keyword::NoKeyword, _) => {}
                _ if !is_syntax(&word.value) => word.keyword = Keyword::NoKeyword,
                // For these two the parser would copy the left operand, by recursion. The operators
                // that replace them have the same syntax.
                (Keyword::DIV, Dialect::MySql) => return Ok(Token::Div),
                (Keyword::GLOB, Dialect::Sqlite) => word.keyword = Keyword::LIKE,
                _ => {}
            }
        }
        Ok(token)
    }

    /// The databases disagree on `1a`, `0x1f`, `1_000` and `1.e`.
    fn number(&mut self) -> Result<Token, Failure> {
        let start = self.rest;
        self.take_digits();
        let mut is_complete = !self.skip(".") || self.take_digits();
        if self.skip("e") || self.skip("E") {
            if self.rest.starts_with(['+', '-']) {
                self.take(1);
            }
            is_complete &= self.take_digits();
        }
        if !is_complete || self.is_word_continued() {
            return Err(Failure::ambiguous(PLAIN_NUMBER));
        }
        let number = start.strip_suffix(self.rest).unwrap_or_default();
        Ok(Token::Number(number.to_owned(), false))
    }

    fn parameter(&mut self) -> Result<Token, Failure> {
        let mark = self.take(1);
        self.take_digits();
        if self.is_word_continued() {
            return Err(Failure::ambiguous(PLAIN_NUMBER));
        }
        Ok(Token::Placeholder(mark.to_owned()))
    }

    fn take_digits(&mut self) -> bool {
        !self.take_while(|letter| letter.is_ascii_digit()).is_empty()
    }

    fn is_word_continued(&self) -> bool {
        self.rest
            .starts_with(|letter| is_word_part(letter) || matches!(letter, '.' | '$'))
    }

    fn symbol(&mut self) -> Result<Token, Failure> {
        let symbol = self.next_symbol();
        self.take(symbol.len());
        symbol_token(symbol, self.dialect)
            .ok_or_else(|| Failure::unsupported(&format!("{symbol:?}")))
    }

    /// The punctuation mark or the whole operator that comes next, by PostgreSQL's rule. The other
    /// two databases split some of these operators in two, and `symbol_token` does not know those.
    fn next_symbol(&self) -> &'a str {
        let is_operator_part = |letter| "+-*/<>=~!@#%^&|?".contains(letter);
        let mut end = 0;
        for (at, letter) in self.rest.char_indices().take(MAX_OPERATOR_LENGTH) {
            let rest = self.rest.get(at..).unwrap_or_default();
            let starts_comment = rest.starts_with("--") || rest.starts_with("/*");
            let starts_parameter = letter == '?' && self.dialect == Dialect::Sqlite;
            if !is_operator_part(letter) || starts_comment || starts_parameter {
                break;
            }
            end = at + 1;
        }
        let operator = self.rest.get(..end).unwrap_or_default();
        let may_end_in_sign = self.dialect == Dialect::Postgres
            && operator.contains(|letter| "~!@#%^&|?".contains(letter));
        let length = match operator {
            "" if self.rest.starts_with("::") => 2,
            "" => self.rest.chars().next().map_or(0, char::len_utf8),
            _ if may_end_in_sign => end,
            _ => operator.trim_end_matches(['+', '-']).len().max(1),
        };
        self.rest.get(..length).unwrap_or_default()
    }

    fn push(&mut self, token: Token) -> Result<(), Failure> {
        match (self.tokens.last(), &token) {
            // SQLite reads `t.'a'` as a column.
            (Some(Token::Period), Token::SingleQuotedString(_))
            | (Some(Token::SingleQuotedString(_)), Token::Period) => {
                return Err(Failure::unsupported("a string as part of a name"));
            }
            (
                _,
                Token::Number(..)
                | Token::SingleQuotedString(_)
                | Token::Placeholder(_)
                | Token::Comma
                | Token::LParen
                | Token::RParen,
            ) => {}
            _ => self.words_and_operators += 1,
        }
        match &token {
            Token::LParen => self.depth += 1,
            Token::RParen => self.depth = self.depth.saturating_sub(1),
            Token::Word(word) if matches!(word.keyword, Keyword::JOIN | Keyword::STRAIGHT_JOIN) => {
                self.joins += 1
            }
            _ => {}
        }
        if self.depth > MAX_DEPTH {
            return Err(Failure::ambiguous(TOO_DEEP));
        }
        if self.words_and_operators > MAX_WORDS_AND_OPERATORS || self.joins > MAX_JOINS {
            return Err(Failure::ambiguous(TOO_LARGE));
        }
        self.tokens.push(token);
        Ok(())
    }
}

fn is_space(letter: char) -> bool {
    matches!(letter, ' ' | '\t' | '\n' | '\r')
}

fn is_word_part(letter: char) -> bool {
    letter == '_' || letter.is_alphanumeric()
}

/// The token of a punctuation mark or of one of the database's built-in operators.
fn symbol_token(symbol: &str, dialect: Dialect) -> Option<Token> {
    use Dialect::{MySql, Postgres, Sqlite};
    Some(match (symbol, dialect) {
        ("(", _) => Token::LParen,
        (")", _) => Token::RParen,
        (",", _) => Token::Comma,
        (".", _) => Token::Period,
        (";", _) => Token::SemiColon,
        ("+", _) => Token::Plus,
        ("-", _) => Token::Minus,
        ("*", _) => Token::Mul,
        ("/", _) => Token::Div,
        ("%", _) => Token::Mod,
        ("=", _) | ("==", Sqlite) => Token::Eq,
        ("<>" | "!=", _) => Token::Neq,
        ("<", _) => Token::Lt,
        (">", _) => Token::Gt,
        ("<=", _) => Token::LtEq,
        (">=", _) => Token::GtEq,
        ("||", _) => Token::StringConcat,
        ("&", _) => Token::Ampersand,
        ("|", _) => Token::Pipe,
        ("~", _) => Token::Tilde,
        ("->", _) => Token::Arrow,
        ("->>", _) => Token::LongArrow,
        ("<=>", MySql) => Token::Spaceship,
        ("^", Postgres | MySql) => Token::Caret,
        ("::", Postgres) => Token::DoubleColon,
        ("[", Postgres) => Token::LBracket,
        ("]", Postgres) => Token::RBracket,
        ("~*", Postgres) => Token::TildeAsterisk,
        ("!~", Postgres) => Token::ExclamationMarkTilde,
        ("!~*", Postgres) => Token::ExclamationMarkTildeAsterisk,
        ("#>", Postgres) => Token::HashArrow,
        ("#>>", Postgres) => Token::HashLongArrow,
        ("@>", Postgres) => Token::AtArrow,
        ("<@", Postgres) => Token::ArrowAt,
        ("@@", Postgres) => Token::AtAt,
        ("&&", Postgres) => Token::Overlap,
        ("?", Postgres) => Token::Question,
        ("?|", Postgres) => Token::QuestionPipe,
        ("?&", Postgres) => Token::QuestionAnd,
        _ => return None,
    })
}
