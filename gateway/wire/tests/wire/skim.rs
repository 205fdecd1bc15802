//! The streaming scan of a server's message.

use mcp_pep_wire::skim::{ResponseKind, Summary, summarise};
use proptest::prelude::*;

use crate::{generate, oracle};

#[test]
fn tells_how_a_call_ended() {
    for (text, response_kind) in [
        (r#"{"id":1,"result":{}}"#, Some(ResponseKind::Result)),
        (
            r#"{"result":{"isError" : true}}"#,
            Some(ResponseKind::ToolError),
        ),
        (
            r#"{"result":{"isError":false,"x":true}}"#,
            Some(ResponseKind::Result),
        ),
        (
            r#"{"result":{"structuredContent":{"isError":true}}}"#,
            Some(ResponseKind::Result),
        ),
        (
            r#"{"result":{"text":"\"isError\":true"}}"#,
            Some(ResponseKind::Result),
        ),
        (
            r#"{"\u0072esult":{"is\u0045rror":true}}"#,
            Some(ResponseKind::ToolError),
        ),
        (
            r#"{"error":{"data":{"code":7},"code":-32601}}"#,
            Some(ResponseKind::Error(-32601)),
        ),
        (
            r#"{"error":{"code":-99999999999}}"#,
            Some(ResponseKind::Error(i32::MIN)),
        ),
        (
            r#"{"error":{"message":"no code"}}"#,
            Some(ResponseKind::Error(0)),
        ),
        (
            r#"{"error":{"code":5},"result":null}"#,
            Some(ResponseKind::Error(5)),
        ),
        (r#"{"result":{},"error":null}"#, Some(ResponseKind::Result)),
        (
            r#"{"method":"notifications/progress","params":{"result":1}}"#,
            None,
        ),
    ] {
        assert_eq!(
            summarise(text.as_bytes()),
            Summary {
                response_kind,
                ..Summary::default()
            },
            "{text}"
        );
    }
}

#[test]
fn notices_what_may_need_an_edit() {
    for (text, has_list, has_details) in [
        (r#"{"result":{"tools":[]}}"#, true, false),
        (r#"{"result":{"t\u006fols":[]}}"#, true, false),
        (
            r#"{"result":{"resourceTemplates":[],"cacheScope":"public"}}"#,
            true,
            true,
        ),
        (r#"[{"result":{}}]"#, true, false),
        (r#"{"result":{"task":{"task\u0049d":"t"}}}"#, false, true),
        (
            r#"{"result":{"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"t"}}}}"#,
            false,
            true,
        ),
        (r#"{"params":{"uri":"a://b"}}"#, false, true),
        (
            r#"{"result":{"structuredContent":{"tools":[]},"x":"tools"}}"#,
            false,
            false,
        ),
        (r#"{"params":{"tools":[]}}"#, false, false),
        (
            r#"{"result":{"structuredContent":{"taskId":"t"},"task_id":1,"meta":2}}"#,
            false,
            false,
        ),
        (r#"{"result":{"Tools":[]}}"#, true, false),
        (r#"{"result":{"resource_templates":[]}}"#, true, false),
        (r#"{"result":{"TaskID":"t"}}"#, true, false),
        (r#"{"re\u017fult":{}}"#, true, false),
        (r#"{"params":{"URI":"a://b"}}"#, true, false),
    ] {
        let summary = summarise(text.as_bytes());
        assert_eq!(
            (summary.has_list, summary.has_details),
            (has_list, has_details),
            "{text}"
        );
    }
}

proptest! {
    #![proptest_config(generate::seeded(1500))]

    #[test]
    fn agrees_with_a_full_parse_in_every_chunking(text in generate::answer(), sizes in generate::chunk_sizes()) {
        let (document, json) = oracle::check_json(text.as_bytes()).unwrap();
        oracle::check_skim(document.root(), &json);
        oracle::check_skim_chunking(text.as_bytes(), &sizes);
        oracle::check_skim_chunking(text.as_bytes(), &[0]);
    }
}
