//! Runs a command of the binary, and checks its exit status.

use super::TestEnv;

/// Runs a command that must succeed, and returns its standard output.
pub async fn stdout_of(env: &TestEnv, arguments: &[&str]) -> String {
    let output = env.run(arguments).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    output.stdout
}

/// Runs a command that must exit with status 1, and returns its standard error.
pub async fn stderr_of_failure(env: &TestEnv, arguments: &[&str]) -> String {
    let output = env.run(arguments).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    output.stderr
}

/// Runs `check`, which must refuse the configuration, and returns all that it printed.
pub async fn load_error(env: &TestEnv) -> String {
    env.save();
    let output = env.run(&["check"]).await;
    assert_eq!(output.code, Some(1), "{output:?}");
    output.stdout + &output.stderr
}
