//! The health server's tools.

use jiff::{Timestamp, civil::Date, tz::Offset};
use rmcp::{
    handler::server::wrapper::Parameters,
    model::CallToolResult,
    schemars::{self, JsonSchema},
    tool, tool_router,
};
use serde::Deserialize;
use serde_json::json;

use super::{
    Health,
    catalog::{LabTest, PATIENTS, Patient},
    records::CohortTask,
};
use crate::problem::{Problem, ToolResult, short_text};

#[derive(Deserialize, JsonSchema)]
struct SearchArguments {
    /// Part of a name or of a condition, in any letter case.
    query: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct PatientArguments {
    /// A patient's id, such as p-001.
    pub patient_id: String,
}

#[derive(Deserialize, JsonSchema)]
struct RangeArguments {
    /// A patient's id, such as p-001.
    patient_id: String,
    /// The first day to include, as YYYY-MM-DD in UTC.
    from_date: Option<String>,
    /// The last day to include, as YYYY-MM-DD in UTC.
    to_date: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct BookingArguments {
    /// A patient's id, such as p-001.
    patient_id: String,
    /// An RFC 3339 time, such as 2030-03-01T09:30:00Z.
    when: String,
    /// What the visit is for.
    reason: String,
}

#[derive(Deserialize, JsonSchema)]
struct LabArguments {
    /// A patient's id, such as p-001.
    patient_id: String,
    /// The test's LOINC code, such as 4548-4 for hemoglobin A1c.
    loinc_code: String,
    /// The result, in the test's usual unit.
    value: f64,
}

#[derive(Deserialize, JsonSchema)]
struct CohortArguments {
    /// Part of a condition's name, such as diabetes.
    condition: String,
}

#[derive(Deserialize, JsonSchema)]
struct TaskArguments {
    /// The id that start_cohort_report returned.
    task_id: String,
}

#[tool_router(vis = "pub(super)")]
impl Health {
    /// Find patients by name or condition.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn search_patients(&self, Parameters(arguments): Parameters<SearchArguments>) -> ToolResult {
        let query = short_text("query", &arguments.query)?;
        let patients: Vec<_> = PATIENTS
            .iter()
            .filter(|patient| patient.is_named(query) || patient.has_condition(query))
            .map(|patient| json!({ "patient_id": patient.patient_id, "name": patient.name }))
            .collect();
        Ok(CallToolResult::structured(json!({ "patients": patients })))
    }

    /// Read a patient's details and conditions.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn get_patient(&self, Parameters(arguments): Parameters<PatientArguments>) -> ToolResult {
        let patient = Patient::find(&arguments.patient_id)?;
        Ok(CallToolResult::structured(json!(patient)))
    }

    /// List a patient's appointments, earliest first.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn list_appointments(&self, Parameters(arguments): Parameters<RangeArguments>) -> ToolResult {
        let patient = Patient::find(&arguments.patient_id)?;
        let from = arguments
            .from_date
            .map_or(Ok(Date::MIN), |text| parse_date("from_date", &text))?;
        let to = arguments
            .to_date
            .map_or(Ok(Date::MAX), |text| parse_date("to_date", &text))?;
        if from > to {
            return Err(Problem::ReversedRange);
        }
        let records = self.records.lock();
        let mut appointments = records.appointments_of(patient);
        appointments.retain(|appointment| (from..=to).contains(&appointment.when.date()));
        appointments.sort_by_key(|appointment| appointment.when);
        Ok(CallToolResult::structured(
            json!({ "appointments": appointments }),
        ))
    }

    /// Book an appointment for a patient.
    #[tool(annotations(
        read_only_hint = false,
        destructive_hint = true,
        open_world_hint = false
    ))]
    fn book_appointment(&self, Parameters(arguments): Parameters<BookingArguments>) -> ToolResult {
        let patient = Patient::find(&arguments.patient_id)?;
        let when: Timestamp = arguments.when.parse().map_err(|_| Problem::MalformedTime)?;
        let reason = short_text("reason", &arguments.reason)?;
        let appointment =
            self.records
                .lock()
                .book(patient.patient_id, Offset::UTC.to_datetime(when), reason);
        Ok(CallToolResult::structured(json!(appointment)))
    }

    /// Add a lab result to a patient's record.
    #[tool(annotations(
        read_only_hint = false,
        destructive_hint = true,
        open_world_hint = false
    ))]
    fn record_lab_observation(
        &self,
        Parameters(arguments): Parameters<LabArguments>,
    ) -> ToolResult {
        let patient = Patient::find(&arguments.patient_id)?;
        let test = LabTest::find(&arguments.loinc_code)?;
        if arguments.value < 0.0 {
            return Err(Problem::NegativeLabValue);
        }
        let now = Offset::UTC.to_datetime(Timestamp::now());
        let lab = self
            .records
            .lock()
            .record_lab(patient.patient_id, test, arguments.value, now);
        Ok(CallToolResult::structured(json!(lab)))
    }

    /// Start a report on the patients who have a condition. Poll get_cohort_report for it.
    #[tool(annotations(
        read_only_hint = false,
        destructive_hint = false,
        open_world_hint = false
    ))]
    fn start_cohort_report(
        &self,
        Parameters(arguments): Parameters<CohortArguments>,
    ) -> ToolResult {
        let condition = short_text("condition", &arguments.condition)?.to_owned();
        let task = self.records.lock().cohort_tasks.add(|task_id| CohortTask {
            task_id,
            condition,
            polled: false,
        });
        Ok(CallToolResult::structured(
            json!({ "task_id": task.task_id, "status": "working" }),
        ))
    }

    /// Poll a cohort report. Its status is `working`, then `completed`.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn get_cohort_report(
        &self,
        Parameters(TaskArguments { task_id }): Parameters<TaskArguments>,
    ) -> ToolResult {
        let mut records = self.records.lock();
        let task = records
            .cohort_tasks
            .iter_mut()
            .find(|task| task.task_id == task_id)
            .ok_or(Problem::UnknownTask)?;
        // Polls stand in for time, so that every client sees both states without waiting.
        if !std::mem::replace(&mut task.polled, true) {
            return Ok(CallToolResult::structured(
                json!({ "task_id": task_id, "status": "working" }),
            ));
        }
        let patient_ids: Vec<_> = PATIENTS
            .iter()
            .filter(|patient| patient.has_condition(&task.condition))
            .map(|patient| patient.patient_id)
            .collect();
        let report = json!({
            "condition": task.condition,
            "count": patient_ids.len(),
            "patient_ids": patient_ids,
        });
        Ok(CallToolResult::structured(
            json!({ "task_id": task_id, "status": "completed", "report": report }),
        ))
    }
}

/// Reads exactly YYYY-MM-DD. The parser alone would also take a date with a time, and drop the
/// time.
fn parse_date(argument: &'static str, text: &str) -> Result<Date, Problem> {
    text.parse::<Date>()
        .ok()
        .filter(|date| date.to_string() == text)
        .ok_or(Problem::MalformedDate(argument))
}
