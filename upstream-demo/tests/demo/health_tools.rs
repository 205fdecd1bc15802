//! The health server's tools.

use serde_json::{Value, json};

use crate::support::{Client, column, on_every_transport};

on_every_transport!(
    Health: describes_its_tools,
    finds_patients,
    lists_appointments_in_a_range,
    shows_a_booking,
    shows_a_recorded_lab,
    completes_a_cohort_report,
    refuses_bad_patient_ids,
    refuses_bad_arguments,
);

async fn describes_its_tools(client: &Client) {
    let tools = client.tools().await;
    let hinted = |hint: &str| -> Vec<&Value> {
        let tools = tools.as_array().unwrap().iter();
        tools
            .filter(|tool| tool["annotations"][hint] == true)
            .map(|tool| &tool["name"])
            .collect()
    };
    assert_eq!(column(&tools, "description").len(), 7);
    assert_eq!(
        hinted("destructiveHint"),
        ["book_appointment", "record_lab_observation"]
    );
    assert_eq!(
        hinted("readOnlyHint"),
        [
            "get_cohort_report",
            "get_patient",
            "list_appointments",
            "search_patients"
        ]
    );
}

async fn finds_patients(client: &Client) {
    for (query, expected) in [
        ("bravo", vec!["p-002"]),
        ("DIABETES", vec!["p-001", "p-003"]),
        ("nobody", vec![]),
    ] {
        let found = client
            .call("search_patients", json!({ "query": query }))
            .await;
        assert_eq!(column(&found["patients"], "patient_id"), expected);
    }
    let everyone = client
        .call("search_patients", json!({ "query": "Synthetic" }))
        .await;
    assert_eq!(column(&everyone["patients"], "patient_id").len(), 6);

    let patient = client
        .call("get_patient", json!({ "patient_id": "p-002" }))
        .await;
    assert_eq!(patient["name"], "Synthetic Bravo");
    assert_eq!(column(&patient["conditions"], "name"), ["Asthma"]);
}

async fn lists_appointments_in_a_range(client: &Client) {
    let january = "2026-01-12T09:00:00Z";
    let april = "2026-04-13T10:30:00Z";
    for (mut arguments, expected) in [
        (json!({}), vec![january, april]),
        (json!({ "from_date": "2026-01-13" }), vec![april]),
        (json!({ "to_date": "2026-04-12" }), vec![january]),
        (
            json!({ "from_date": "2026-04-13", "to_date": "2026-04-13" }),
            vec![april],
        ),
    ] {
        arguments["patient_id"] = json!("p-001");
        let listed = client.call("list_appointments", arguments).await;
        assert_eq!(column(&listed["appointments"], "when"), expected);
    }
}

async fn shows_a_booking(client: &Client) {
    let arguments =
        json!({ "patient_id": "p-002", "when": "2026-01-01T00:30:00+02:00", "reason": "Cough" });
    let booking = client.call("book_appointment", arguments).await;
    assert_eq!(booking["when"], "2025-12-31T22:30:00Z");
    let listed = client
        .call("list_appointments", json!({ "patient_id": "p-002" }))
        .await;
    assert_eq!(
        column(&listed["appointments"], "reason"),
        ["Cough", "Inhaler review"]
    );
    assert_eq!(listed["appointments"][0], booking);
}

async fn shows_a_recorded_lab(client: &Client) {
    let other_patient = client.read_json("patient://p-001/labs").await;
    let arguments = json!({ "patient_id": "p-002", "loinc_code": "4548-4", "value": 5.6 });
    let lab = client.call("record_lab_observation", arguments).await;
    assert_eq!((&lab["value"], &lab["unit"]), (&json!(5.6), &json!("%")));
    assert_eq!(
        client.read_json("patient://p-002/labs").await["labs"][1],
        lab
    );
    let bundle = client.read_json("fhir://Patient/p-002").await;
    let observation = &bundle["entry"].as_array().unwrap().last().unwrap()["resource"];
    assert_eq!(observation["id"], lab["observation_id"]);
    assert_eq!(observation["valueQuantity"]["value"], 5.6);
    assert_eq!(
        client.read_json("patient://p-001/labs").await,
        other_patient
    );
}

async fn completes_a_cohort_report(client: &Client) {
    let started = client
        .call("start_cohort_report", json!({ "condition": "asthma" }))
        .await;
    let task = json!({ "task_id": started["task_id"] });
    assert_eq!(
        client.call("get_cohort_report", task.clone()).await["status"],
        "working"
    );
    let done = client.call("get_cohort_report", task.clone()).await;
    assert_eq!(done["status"], "completed");
    assert_eq!(
        done["report"],
        json!({ "condition": "asthma", "count": 2, "patient_ids": ["p-002", "p-006"] })
    );
    assert_eq!(client.call("get_cohort_report", task).await, done);
}

async fn refuses_bad_patient_ids(client: &Client) {
    for (tool, mut arguments) in [
        ("get_patient", json!({})),
        ("list_appointments", json!({})),
        (
            "book_appointment",
            json!({ "when": "2030-03-01T09:30:00Z", "reason": "Check" }),
        ),
        (
            "record_lab_observation",
            json!({ "loinc_code": "4548-4", "value": 5 }),
        ),
    ] {
        for (id, expected) in [
            ("p-999", "Unknown patient p-999"),
            ("P-001", "Malformed patient_id"),
            ("p-0011", "Malformed patient_id"),
            ("p-é1", "Malformed patient_id"),
            ("", "Malformed patient_id"),
        ] {
            arguments["patient_id"] = json!(id);
            client
                .assert_tool_error(tool, arguments.clone(), expected)
                .await;
        }
    }
}

async fn refuses_bad_arguments(client: &Client) {
    let list = "list_appointments";
    let book = "book_appointment";
    let record = "record_lab_observation";
    let patient = json!({ "patient_id": "p-001" });
    let before = (
        client.call(list, patient.clone()).await,
        client.read("patient://p-001/labs").await,
    );
    for (tool, mut arguments, expected) in [
        (
            list,
            json!({ "from_date": "2026-02-30" }),
            "Malformed from_date",
        ),
        (
            list,
            json!({ "to_date": "2026-02-01T10:00" }),
            "Malformed to_date",
        ),
        (
            list,
            json!({ "from_date": "2026-02-02", "to_date": "2026-02-01" }),
            "Reversed range",
        ),
        (
            book,
            json!({ "when": "tomorrow", "reason": "Check" }),
            "Malformed when",
        ),
        (
            book,
            json!({ "when": "2030-03-01T09:30:00", "reason": "Check" }),
            "Malformed when",
        ),
        (
            book,
            json!({ "when": "2030-03-01T09:30:00Z", "reason": "" }),
            "Invalid reason",
        ),
        (
            record,
            json!({ "loinc_code": "99999-9", "value": 5 }),
            "Unknown LOINC code",
        ),
        (
            record,
            json!({ "loinc_code": "4548-4", "value": -5 }),
            "Invalid value",
        ),
        (
            record,
            json!({ "loinc_code": "4548-4", "value": "5" }),
            "invalid type",
        ),
        (
            record,
            json!({ "loinc_code": "4548-4" }),
            "missing field `value`",
        ),
    ] {
        arguments["patient_id"] = json!("p-001");
        client.assert_tool_error(tool, arguments, expected).await;
    }
    client
        .assert_tool_error("search_patients", json!({ "query": " " }), "Invalid query")
        .await;
    client
        .assert_tool_error(
            "start_cohort_report",
            json!({ "condition": "" }),
            "Invalid condition",
        )
        .await;
    client
        .assert_tool_error(
            "get_cohort_report",
            json!({ "task_id": "task-1" }),
            "Unknown task_id",
        )
        .await;
    assert_eq!(
        (
            client.call(list, patient).await,
            client.read("patient://p-001/labs").await
        ),
        before
    );
}
