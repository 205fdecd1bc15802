//! The `upstream-demo` binary.

use mcp_pep_upstream_demo::Domain;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

use crate::support::{Client, Era, binary, http_client, loopback, over_stdio};

/// The URL from the first line of output, and the lines after it.
async fn listening(child: &mut Child) -> (String, Lines<BufReader<ChildStdout>>) {
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let first = lines.next_line().await.unwrap().unwrap();
    (
        first.strip_prefix("listening on ").unwrap().to_owned(),
        lines,
    )
}

#[tokio::test]
async fn a_printed_client_reaches_a_server_despite_a_proxy_variable() {
    let mut issuer = binary(&["issuer", "--listen", "127.0.0.1:0"])
        .spawn()
        .unwrap();
    let (issuer_url, mut clients) = listening(&mut issuer).await;
    let printed = clients.next_line().await.unwrap().unwrap();
    let words: Vec<_> = printed.split(' ').collect();

    let silent_proxy = loopback().await;
    let mut server = binary(&["health", "--listen", "127.0.0.1:0", "--issuer", &issuer_url])
        .env_clear()
        .env(
            "HTTP_PROXY",
            format!("http://{}", silent_proxy.local_addr().unwrap()),
        )
        .spawn()
        .unwrap();
    let (url, _) = listening(&mut server).await;

    let request = http_client()
        .post(format!("{issuer_url}/token"))
        .basic_auth(words[1], Some(words[3]))
        .form(&[("grant_type", "client_credentials"), ("resource", &url)]);
    let granted: Value = request.send().await.unwrap().json().await.unwrap();
    let client = Client::http(&url, granted["access_token"].as_str().unwrap(), Era::Modern).await;
    assert_eq!(
        client
            .call("get_patient", json!({ "patient_id": "p-001" }))
            .await["name"],
        "Synthetic Alpha"
    );
}

#[tokio::test]
async fn stdio_ends_with_its_input() {
    let (client, mut server) = over_stdio(Domain::Health, Era::Legacy).await;
    client.mcp.cancel().await.unwrap();
    assert!(server.wait().await.unwrap().success());
}

#[tokio::test]
async fn refuses_unsafe_or_incomplete_options() {
    for (arguments, expected) in [
        ("issuer --listen 0.0.0.0:0", "loopback only"),
        ("health", "<--stdio|--listen <ADDR>>"),
        ("health --listen 127.0.0.1:0", "--issuer"),
        ("finance --stdio --audience a", "cannot be used with"),
        ("finance --listen 127.0.0.1:0 --issuer name", "key set URL"),
    ] {
        let output = binary(&arguments.split(' ').collect::<Vec<_>>())
            .output()
            .await
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && message.contains(expected),
            "{arguments}: {message}"
        );
    }
}
