//! The health server's resources and prompt.

use rmcp::{
    ServiceError,
    model::{GetPromptRequestParams, ReadResourceRequestParams},
};
use serde_json::{Value, json};

use crate::support::{Client, Era, column, on_every_transport};

on_every_transport!(
    Health: reads_every_listed_resource,
    bundles_a_patient_as_fhir,
    confirms_without_personal_data,
    refuses_bad_uris,
    prompts_for_triage,
);

async fn reads_every_listed_resource(client: &Client) {
    let templates = json!(client.mcp.list_all_resource_templates().await.unwrap());
    assert_eq!(
        column(&templates, "uriTemplate"),
        [
            "patient://{patient_id}/labs",
            "fhir://Patient/{patient_id}",
            "ui://appointment/confirm/{patient_id}"
        ]
    );
    let resources = client.mcp.list_all_resources().await.unwrap();
    assert_eq!(resources.len(), 18);
    for resource in resources {
        assert_eq!(Some(client.read(&resource.uri).await.0), resource.mime_type);
    }
    let labs = client.read_json("patient://p-003/labs").await;
    assert_eq!(column(&labs["labs"], "loinc_code"), ["4548-4", "2160-0"]);
}

async fn bundles_a_patient_as_fhir(client: &Client) {
    let bundle = client.read_json("fhir://Patient/p-001").await;
    assert_eq!(
        (&bundle["resourceType"], &bundle["type"]),
        (&json!("Bundle"), &json!("collection"))
    );
    let entries = bundle["entry"].as_array().unwrap();
    let resources: Value = entries
        .iter()
        .map(|entry| entry["resource"].clone())
        .collect();
    let types = column(&resources, "resourceType");
    assert_eq!(
        types,
        [
            "Patient",
            "Condition",
            "Condition",
            "Observation",
            "Observation"
        ]
    );
    for ((url, kind), id) in column(&bundle["entry"], "fullUrl")
        .iter()
        .zip(types)
        .zip(column(&resources, "id"))
    {
        assert!(url.ends_with(&format!("/{kind}/{id}")), "{url}");
    }
    for entry in &entries[1..] {
        assert_eq!(entry["resource"]["subject"]["reference"], "Patient/p-001");
    }
    assert_eq!(resources[3]["status"], "final");
    assert_eq!(
        resources[3]["code"]["coding"],
        json!([{ "system": "http://loinc.org", "code": "4548-4" }])
    );
    assert_eq!(resources[3]["effectiveDateTime"], "2026-01-05T08:00:00Z");
}

async fn confirms_without_personal_data(client: &Client) {
    let arguments =
        json!({ "patient_id": "p-001", "when": "2030-03-01T09:30:00Z", "reason": "<b>Dizzy</b>" });
    let booking = client.call("book_appointment", arguments).await;
    let (mime_type, page) = client.read("ui://appointment/confirm/p-001").await;
    assert_eq!(mime_type, "text/html");
    assert!(
        page.contains(booking["appointment_id"].as_str().unwrap()),
        "{page}"
    );
    assert!(page.contains("Health &amp; Care"), "{page}");
    for personal in ["p-001", "Alpha", "1961", "diabetes", "Dizzy", "2030"] {
        assert!(!page.contains(personal), "{page}");
    }
}

async fn refuses_bad_uris(client: &Client) {
    let not_found = if client.era == Era::Modern {
        -32602
    } else {
        -32002
    };
    for (uri, code, message) in [
        ("patient://p-999/labs", not_found, "Unknown patient"),
        ("fhir://Patient/p-999", not_found, "Unknown patient"),
        ("patient://p-001/notes", not_found, "Unknown resource"),
        (
            "fhir://Patient/p-001/../p-002",
            -32602,
            "Malformed patient_id",
        ),
        (
            "ui://appointment/confirm/<b>",
            -32602,
            "Malformed patient_id",
        ),
    ] {
        assert_error(
            client
                .mcp
                .read_resource(ReadResourceRequestParams::new(uri))
                .await
                .unwrap_err(),
            code,
            message,
        );
    }
}

async fn prompts_for_triage(client: &Client) {
    let prompts = json!(client.mcp.list_all_prompts().await.unwrap());
    assert_eq!(column(&prompts, "name"), ["triage_summary"]);
    assert_eq!(column(&prompts[0]["arguments"], "name"), ["patient_id"]);

    let triage = |id: &str| {
        let arguments = [("patient_id".to_owned(), json!(id))].into_iter().collect();
        client
            .mcp
            .get_prompt(GetPromptRequestParams::new("triage_summary").with_arguments(arguments))
    };
    let messages = json!(triage("p-003").await.unwrap().messages);
    let text = messages[0]["content"]["text"].as_str().unwrap();
    assert!(
        text.contains("Chronic kidney disease") && text.contains("Creatinine 1.9 mg/dL"),
        "{text}"
    );
    assert_error(
        triage("p-999").await.unwrap_err(),
        -32602,
        "Unknown patient",
    );
    assert_error(
        triage("3").await.unwrap_err(),
        -32602,
        "Malformed patient_id",
    );
}

fn assert_error(error: ServiceError, code: i32, message: &str) {
    let ServiceError::McpError(error) = error else {
        panic!("not a JSON-RPC error: {error}")
    };
    assert!(
        error.code.0 == code && error.message.contains(message),
        "{error:?}"
    );
}
