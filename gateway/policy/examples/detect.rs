//! Runs detectors on JSON lines, so that `tests/detectors` can compare and time them.
//!
//! Usage: `detect PASSES DETECTOR...`. Each line of input is `{"text": "...", "key": "..."}`, where
//! `key` is optional. With 0 passes, each line of output lists the matches as
//! `[detector, start, end]`, in bytes. Otherwise the texts are searched that many times and nothing
//! is printed, so that the caller can time the search.

use std::error::Error;
use std::hint::black_box;
use std::io::{BufWriter, Write, stdin, stdout};

use mcp_pep_policy::detect::Detector;
use serde_json::{Value, json};

struct Input {
    text: String,
    key: Option<String>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let passes: usize = arguments
        .next()
        .ok_or("usage: detect PASSES DETECTOR...")?
        .parse()?;
    let detectors = arguments
        .map(|name| detector(&name))
        .collect::<Result<Vec<_>, _>>()?;
    let inputs = stdin()
        .lines()
        .map(|line| input(&line?))
        .collect::<Result<Vec<_>, _>>()?;

    if passes == 0 {
        print_matches(&detectors, &inputs)?;
    }
    for _ in 0..passes {
        search(&detectors, &inputs);
    }
    Ok(())
}

fn print_matches(detectors: &[Detector], inputs: &[Input]) -> std::io::Result<()> {
    let mut output = BufWriter::new(stdout().lock());
    let mut found = Vec::new();
    for input in inputs {
        let mut matches = Vec::new();
        for detector in detectors {
            detector.find(&input.text, input.key.as_deref(), &mut found);
            matches.extend(
                found
                    .drain(..)
                    .map(|range| json!([detector.name(), range.start, range.end])),
            );
        }
        writeln!(output, "{}", Value::Array(matches))?;
    }
    output.flush()
}

fn detector(name: &str) -> Result<Detector, String> {
    let detector = Detector::ALL
        .into_iter()
        .find(|detector| detector.name() == name);
    detector.ok_or_else(|| format!("`{name}` is not one of {}", Detector::NAMES.join(", ")))
}

fn input(line: &str) -> Result<Input, Box<dyn Error>> {
    let line: Value = serde_json::from_str(line)?;
    let member = |name| line.get(name).and_then(Value::as_str).map(str::to_owned);
    Ok(Input {
        text: member("text").ok_or("a line has no `text`")?,
        key: member("key"),
    })
}

fn search(detectors: &[Detector], inputs: &[Input]) {
    let mut found = Vec::new();
    for input in inputs {
        for detector in detectors {
            detector.find(black_box(&input.text), input.key.as_deref(), &mut found);
        }
        black_box(&mut found).clear();
    }
}
