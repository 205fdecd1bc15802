//! An approver sees which earlier call gave each label.

use super::*;

on_both_stores!(the_api_and_the_command_name_the_call_that_gave_the_label);

const HELD_AFTER_A_FETCH: &str = "rules:
  - { name: all, effect: allow, tools: '*' }
  - name: held
    effect: require_approval
    tools: pay
    when: { caller.labels: { contains: untrusted } }
    approvers: { roles: [manager] }
";

async fn the_api_and_the_command_name_the_call_that_gave_the_label(store: Store) {
    let deployment = Deployment::of(store, two_servers(HELD_AFTER_A_FETCH, WEB).await).await;
    fetch(&web_agent(&deployment, json!({}))).await;
    let id = pending_approval_id(pay(&deployment.default_agent(), 5).await);
    let filters = ["--type", "decision", "--tool", "fetch"];
    let fetched = wait_for_records(&deployment.env, &filters, 1).await;
    let call_id = string_of(&fetched[0]["call_id"]);

    let manager = deployment.manager();
    let request = manager.get(&format!("approvals/{id}")).await.json();
    let label = &request["labels"][0];
    assert_has(
        label,
        json!({ "name": "untrusted", "server": "web", "target": "fetch", "call_id": call_id }),
    );
    let time = string_of(&label["time"]);
    assert!(time.parse::<jiff::Timestamp>().is_ok(), "{time}");

    for command in [&["approvals", "list"][..], &["approvals", "show", &id]] {
        let printed = manager.run(&deployment, command).await.stdout;
        let last_row: Vec<_> = printed.lines().last().unwrap().split_whitespace().collect();
        assert_eq!(
            last_row,
            [&id, "untrusted", "web", "fetch", &time, &call_id]
        );
    }
}
