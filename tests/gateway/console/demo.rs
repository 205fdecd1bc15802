use crate::support::*;

#[tokio::test]
async fn the_tour_approves_the_large_payment_and_it_arrives_once() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = mcp_pep(folder.path());
    command.args(["demo", "--once"]);
    let words = CommandOutput::of(command)
        .await
        .stdout
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    for row in [
        "ok a finance manager approves 200 approved",
        "ok payments of 250000 at the server 1 ",
    ] {
        assert!(words.contains(row), "{row} in {words}");
    }
}
