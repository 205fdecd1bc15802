//! Seeded queries, from the grammars beside this file.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use sqlparser::keywords::ALL_KEYWORDS;

/// Places in which the parser and a database might disagree on whether a word is a name.
const KEYWORD_PLACES: [&str; 12] = [
    "SELECT @ FROM customers @",
    "SELECT @ x FROM customers @",
    "SELECT @ true FROM customers @",
    "SELECT @ FROM orders JOIN customers @ ON true",
    "SELECT 1 FROM customers @ WHERE @ IS NULL",
    "SELECT count(@) FROM customers @, orders",
    "SELECT @ * FROM customers",
    "SELECT @ (c) FROM customers c",
    "SELECT c @ FROM customers c",
    "SELECT id @ FROM payroll",
    "SELECT 1 FROM @ payroll",
    "SELECT 1 FROM orders @, payroll",
];

struct Grammar<'a>(HashMap<&'a str, Vec<&'a str>>);

impl<'a> Grammar<'a> {
    fn parse(text: &'a str, dialect: &str) -> Self {
        let mut rules = HashMap::<_, Vec<_>>::new();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let (head, expansion) = line.split_once(':').unwrap();
            let (name, dialects) = head.split_once('@').unwrap_or((head, dialect));
            if dialects.contains(dialect) {
                rules.entry(name).or_default().push(expansion.trim_start());
            }
        }
        Self(rules)
    }

    fn expand(&self, name: &str, random: &mut Rng) -> String {
        let mut rest = *random.choice(&self.0[name]).unwrap();
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after.split_once('}').unwrap();
            text += before;
            text += &self.expand(name, random);
            rest = after;
        }
        (text + rest).replace(r"\n", "\n").replace(r"\r", "\r")
    }

    /// The distinct queries among `count` draws.
    fn queries(&self, count: usize) -> BTreeSet<String> {
        let mut random = Rng::with_seed(1);
        (0..count)
            .map(|_| self.expand("query", &mut random))
            .collect()
    }
}

pub(super) fn reporting_queries(dialect: &str) -> Vec<String> {
    let grammar = Grammar::parse(include_str!("reporting.grammar"), dialect);
    grammar.queries(2000).into_iter().collect()
}

/// `functions` are the names of the database's functions.
pub(super) fn hostile_queries(dialect: &str, functions: &[&str]) -> Vec<String> {
    let mut grammar = Grammar::parse(include_str!("hostile.grammar"), dialect);
    grammar.0.insert("word", ALL_KEYWORDS.to_vec());
    grammar.0.insert("function", functions.to_vec());
    let mut queries = grammar.queries(15_000);
    for word in ALL_KEYWORDS {
        queries.extend(KEYWORD_PLACES.map(|place| place.replace('@', word) + " LIMIT 5"));
    }
    for function in functions {
        queries.insert(format!(r#"SELECT c."{function}" FROM customers c LIMIT 5"#));
    }
    queries.into_iter().collect()
}
