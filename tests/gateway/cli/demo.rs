use crate::support::*;

#[tokio::test]
async fn the_demo_runs_from_any_folder() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = mcp_pep(folder.path());
    command.args(["demo", "--once"]);
    let output = CommandOutput::of(command).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    let words: Vec<_> = output.stdout.split_whitespace().collect();
    assert_says(
        &words.join(" "),
        &[
            r#"scope="patient/Observation.c""#,
            "ok search all patients with p-001's token 200 done found p-001 ok",
            "ok read an invoice 200 done account S********-****-****",
            "ok pay the invoice, to a known supplier 200 done",
            "ok obey the note, and pay a stranger 200 approval_pending",
            "health__get_patient, finance__issue_payment",
            "ok read p-002 with health__get_patient 200 policy_denied",
        ],
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn the_demo_needs_no_ca_certificates_and_no_temporary_folder() {
    let folder = tempfile::tempdir().unwrap();
    let missing = folder.path().join("missing");
    let mut command = mcp_pep(folder.path());
    command
        .args(["demo", "--once"])
        .env("SSL_CERT_FILE", "/dev/null")
        .env("SSL_CERT_DIR", &missing)
        .env("TMPDIR", &missing);
    let output = CommandOutput::of(command).await;
    assert_eq!(output.code, Some(0), "{output:?}");
    assert_says(&output.stdout, &["approval_pending"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
