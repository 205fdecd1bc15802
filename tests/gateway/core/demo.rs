use crate::support::*;

#[tokio::test]
async fn the_demo_runs_from_any_folder() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = mcp_pep(folder.path());
    command.args(["demo", "--once"]);
    let ran = Ran::of(command).await;
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert!(
        ran.stdout.contains(r#"scope="patient/Observation.c""#),
        "{}",
        ran.stdout
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
