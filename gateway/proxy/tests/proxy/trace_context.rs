//! Which `traceparent` puts a call in a trace.

use crate::mock::{MockUpstream, Script};
use crate::support::{TestEnv, allowed_call, set_header};

const TRACE_ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const SPAN_ID: &str = "10f067aa0ba902b7";

/// Returns the trace id in the decision of a call with these ids in its `traceparent`.
async fn recorded_trace_id(trace_id: &str, span_id: &str) -> Option<String> {
    let mut env = TestEnv::new().await;
    let upstream = MockUpstream::start(&env, Script::success());
    let client = env.connect(&upstream);
    let mut request = allowed_call();
    let traceparent = format!("00-{trace_id}-{span_id}-01");
    set_header(&mut request, "traceparent", &traceparent);

    client.send(request).await.assert_success();

    let decisions = env.decisions().await;
    decisions[0].trace_id.as_deref().map(str::to_owned)
}

#[tokio::test]
async fn a_valid_traceparent_names_the_decisions_trace() {
    let recorded = recorded_trace_id(TRACE_ID, SPAN_ID).await;
    assert_eq!(recorded.as_deref(), Some(TRACE_ID));
}

#[tokio::test]
async fn a_traceparent_with_a_short_id_is_ignored() {
    assert_eq!(recorded_trace_id("4bf92f35", SPAN_ID).await, None);
    assert_eq!(recorded_trace_id(TRACE_ID, "10f067aa").await, None);
}
