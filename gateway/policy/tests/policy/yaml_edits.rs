//! Adding an entry to a YAML file's text.

use mcp_pep_policy::yaml::Source;

const ENTRY: &str = "new:  # ours\n  k: v";

fn with_entry(text: &str) -> Result<String, String> {
    let source = Source {
        name: "file.yaml".into(),
        text: text.into(),
    };
    source
        .with_entry("servers", ENTRY)
        .map_err(|problem| problem.to_string())
}

#[test]
fn an_entry_is_inserted_in_the_files_own_layout() {
    // The text between the bars is what must be inserted.
    for case in [
        "servers:\n  a: {}\n|  new:  # ours\n    k: v\n|",
        "servers:\n  a: {}|\n  new:  # ours\n    k: v\n|",
        "servers:\n    a: {}\n|    new:  # ours\n        k: v\n|\n# Next\nnext: 1\n",
        "é: ü\nservers: # é\n\n  a:\n# margin\n    b: 1\n    # c: 2\n|  new:  # ours\n    k: v\n|# Next\nnext: 1",
        "---\n\"servers\":\n  a:\n    b: >\n      text\n\n      # text\n|  new:  # ours\n    k: v\n|...\n",
        "  servers:\n    a: {}\n|    new:  # ours\n      k: v\n|  next: 1\n",
        "x: &x {}\nservers: &all\n  <<: *x\n  a: *x\n|  new:  # ours\n    k: v\n|",
        "other:\n  servers: {}\n|servers:\n  new:  # ours\n    k: v\n|",
        "servers_dir: teams|\nservers:\n  new:  # ours\n    k: v\n|",
        "servers: {| \"new\":{\"k\":\"v\"},| a: {} }  # end\n",
        "servers: {| \"new\":{\"k\":\"v\"}|}\n",
        "servers: &all {| \"new\":{\"k\":\"v\"},| a: {} }\n",
        "{\n  \"servers\": { # ours\n|    \"new\":{\"k\":\"v\"},\n|    \"a\": {}\n  }\n}",
        "{| \"servers\":{\"new\":{\"k\":\"v\"}},|\"servers_dir\": \"teams\"}\n",
    ] {
        for case in [
            case.to_owned(),
            format!("\u{feff}{}", case.replace('\n', "\r\n")),
        ] {
            let [before, inserted, after] = case.split('|').collect::<Vec<_>>()[..] else {
                panic!("{case}");
            };
            // A file with no line end at all does not say which kind it would have.
            if [before, after].concat().contains('\n') || !inserted.contains('\r') {
                let edited = with_entry(&[before, after].concat());
                assert_eq!(edited, Ok([before, inserted, after].concat()));
            }
        }
    }
}

#[test]
fn what_is_no_mapping_of_its_own_is_refused() {
    for (text, cause) in [
        ("x: &x { a: {} }\nservers: *x\n", "alias"),
        ("servers: [a]\n", "found a list"),
        ("servers: {", "not valid YAML"),
    ] {
        let error = with_entry(text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
