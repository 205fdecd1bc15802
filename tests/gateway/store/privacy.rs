use serde_json::json;

use crate::support::*;

on_both_stores!(values_reach_no_record_or_log_by_way_of_approvals_and_budgets);

const PAYEE: &str = "Canaria Synthetica";
const AMOUNT: &str = "213579.8642";

async fn values_reach_no_record_or_log_by_way_of_approvals_and_budgets(store: Store) {
    let mut env = TestEnv::new(&format!("{}{DAILY}", approval_policy(MANAGERS))).await;
    env.config["log_level"] = json!("debug");
    let deployment = Deployment::of(store, env).await;
    let clerk = deployment.default_agent();
    let arguments = format!(r#"{{"amount":{AMOUNT},"payee":"{PAYEE}"}}"#);

    deployment
        .manager()
        .approve(&pending_approval_id(pay_raw(&clerk, &arguments).await))
        .await;
    pay_raw(&clerk, &arguments).await;
    assert_eq!(deployment.sent(), 1);
    assert_eq!(
        pay_raw(&clerk, &arguments).await.reason(),
        "budget_exhausted"
    );

    let trail = json!(deployment.records(&[]).await).to_string();
    assert!(
        trail.contains("manager-1") && trail.contains("budget_exhausted"),
        "{trail}"
    );
    for text in [trail, deployment.gateway.log()] {
        // The last is what the budget has left, which would give the amount away.
        for canary in [PAYEE, AMOUNT, "86420.1358"] {
            assert!(!text.contains(canary), "{canary} is in {text}");
        }
    }
}
