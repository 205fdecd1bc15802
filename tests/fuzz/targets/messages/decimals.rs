//! Exact decimals, against the parser's grammar and the standard library's doubles.

use std::cmp::Ordering;

use mcp_pep_wire::Decimal;

/// Checks the first few numbers in `text`, and compares each with the one before it.
pub fn check(text: &str) {
    let words = text.split(|letter| !matches!(letter, '0'..='9' | '+' | '-' | '.' | 'e' | 'E'));
    let mut previous: Option<(Decimal<'_>, f64)> = None;
    for (number, double) in words.filter_map(read).take(4) {
        if let Some((other, other_double)) = &previous {
            let as_doubles = double.partial_cmp(other_double).unwrap();
            assert!(as_doubles.is_eq() || as_doubles == number.cmp(other));
            // A comparison has an answer only if it holds both exactly and once rounded.
            for test in [Ordering::is_lt, Ordering::is_eq, Ordering::is_gt] {
                if let Some(holds) = number.compare(other, test) {
                    assert_eq!(holds, test(number.cmp(other)));
                    assert_eq!(holds, test(as_doubles));
                }
            }
        }
        previous = Some((number, double));
    }
}

fn read(word: &str) -> Option<(Decimal<'_>, f64)> {
    let number = Decimal::parse(word)?;
    crate::parse(word);
    let double: f64 = word.parse().unwrap();
    let shown = number.to_string();
    assert!(double.is_finite());
    assert_eq!(shown.parse(), Ok(double));
    assert_eq!(Decimal::parse(&shown).unwrap(), number);
    assert_eq!(number.clone().spelled(), shown);
    assert_eq!(number.is_integer(), !shown.contains('.'));
    Some((number, double))
}
