//! The detectors. In a case, `«` and `»` mark what must be found, and nothing else may be.

mod addresses;
mod generate;
mod numbers;
mod properties;
mod secrets;

use mcp_pep_policy::detect::Detector;

/// `text` with each match marked.
fn marked(detector: Detector, key: Option<&str>, text: &str) -> String {
    let mut found = Vec::new();
    detector.find(text, key, &mut found);
    let mut marked = text.to_owned();
    for range in found.into_iter().rev() {
        marked.insert(range.end, '»');
        marked.insert(range.start, '«');
    }
    marked
}

/// Checks cases that are each the value of a JSON member, if they have a key.
#[track_caller]
fn check_members<'a>(
    detector: Detector,
    cases: impl IntoIterator<Item = (Option<&'a str>, &'a str)>,
) {
    let mut wrong = Vec::new();
    for (key, expected) in cases {
        let actual = marked(detector, key, &expected.replace(['«', '»'], ""));
        if actual != expected {
            wrong.push(format!("{key:?}: expected {expected:?}, found {actual:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[track_caller]
fn check(detector: Detector, cases: &[impl AsRef<str>]) {
    check_members(detector, cases.iter().map(|case| (None, case.as_ref())));
}

#[test]
fn each_detector_has_its_name() {
    let names = [
        "secrets", "card", "iban", "us_ssn", "cpf", "email", "phone", "ip", "url",
    ];
    assert_eq!(Detector::ALL.map(Detector::name), names);
    assert_eq!(Detector::NAMES, names);
}

#[test]
fn earlier_matches_are_left_as_they_are() {
    let mut found = vec![9..20, 0..12];
    Detector::Ip.find("10.0.0.1 10.0.0.2", None, &mut found);
    assert_eq!(found, [9..20, 0..12, 0..8, 9..17]);
}
