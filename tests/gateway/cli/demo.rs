use crate::support::*;

#[tokio::test]
async fn the_demo_runs_from_any_folder() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = mcp_pep(folder.path());
    command.args(["demo", "--once"]);
    let output = CommandOutput::of(command).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    assert!(
        output.stdout.contains(r#"scope="patient/Observation.c""#),
        "{}",
        output.stdout
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
