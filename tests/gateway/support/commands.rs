//! Runs a command of the binary, and checks its exit status.

use super::TestEnv;

/// What a command that must succeed prints.
pub async fn stdout_of(env: &TestEnv, arguments: &[&str]) -> String {
    let output = env.run(arguments).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    output.stdout
}

/// What a command that must fail says.
pub async fn stderr_of_failure(env: &TestEnv, arguments: &[&str]) -> String {
    let output = env.run(arguments).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    output.stderr
}

/// What `check` says of a configuration that it must refuse.
pub async fn load_error(env: &TestEnv) -> String {
    env.save();
    let output = env.run(&["check"]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    output.stdout + &output.stderr
}
