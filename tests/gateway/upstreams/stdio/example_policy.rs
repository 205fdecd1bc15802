use std::path::Path;

use crate::support::*;

#[tokio::test]
async fn the_filesystem_example_loads_and_its_cases_reach_every_rule() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../policies");
    for (verb, told) in [
        ("check", "is valid, with 1 warning\n"),
        ("test", " passed, 0 failed\n"),
    ] {
        let mut command = mcp_pep(&folder);
        // The one warning is that the server is not installed, whatever this machine has.
        command.env("PATH", "no-such-folder");
        command.args([verb, "--config", "filesystem.gateway.yaml"]);
        let output = CommandOutput::of(command).await;
        assert!(
            output.code == Some(0)
                && output.stdout.ends_with(told)
                && !output.stdout.contains("no case"),
            "{output:?}"
        );
    }
}
