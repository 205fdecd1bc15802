//! Results of tools, and the ways in which a server sends them.

use serde_json::{Value, json};

use super::*;

/// A tool's result with the same data in both of its copies.
pub fn tool_result(data: &Value) -> Value {
    json!({ "content": [{ "type": "text", "text": data.to_string() }], "structuredContent": data })
}

impl MockServer {
    /// Answers each call with its own argument `data` as the result, as JSON or, if the argument
    /// `stream` is true, as an event.
    pub fn echo_data(&self) {
        self.respond_with(|received| {
            let request = received.json();
            let arguments = &request["params"]["arguments"];
            let result = tool_result(&arguments["data"]);
            if arguments["stream"] == true {
                reply(
                    200,
                    "text/event-stream",
                    sse(json!({ "id": request["id"], "result": result })),
                )
            } else {
                received.result(result)
            }
        });
    }
}

impl TestResponse {
    pub fn last_event_id(&self) -> String {
        let mut lines = self.body.lines().rev();
        let id = lines.find_map(|line| line.strip_prefix("id: "));
        id.unwrap_or_else(|| panic!("{self:?}")).to_owned()
    }
}

impl Agent {
    pub async fn resume(&self, event_id: &str) -> TestResponse {
        let request = self.bare(reqwest::Method::GET);
        request.header("last-event-id", event_id).fetch().await
    }
}
