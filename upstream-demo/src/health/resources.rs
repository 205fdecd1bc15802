//! The health server's resources: three views of each patient.

use rmcp::{
    ErrorData,
    model::{Resource, ResourceContents, ResourceTemplate},
};
use serde_json::json;

use super::{
    catalog::{PATIENTS, Patient},
    fhir,
    records::Records,
};
use crate::problem::Problem;

const CLINIC: &str = "Synthetic Health & Care";

/// One resource for each patient, at `<prefix><patient_id><suffix>`.
struct View {
    prefix: &'static str,
    suffix: &'static str,
    name: &'static str,
    description: &'static str,
    mime_type: &'static str,
    render: fn(&Patient, &Records) -> String,
}

static VIEWS: [View; 3] = [
    View {
        prefix: "patient://",
        suffix: "/labs",
        name: "labs",
        description: "A patient's lab results, oldest first.",
        mime_type: "application/json",
        render: |patient, records| {
            json!({ "patient_id": patient.patient_id, "labs": records.labs_of(patient) })
                .to_string()
        },
    },
    View {
        prefix: "fhir://Patient/",
        suffix: "",
        name: "fhir-bundle",
        description: "A FHIR R4 Bundle of a Patient with its Conditions and Observations.",
        mime_type: "application/fhir+json",
        render: |patient, records| fhir::bundle(patient, &records.labs_of(patient)).to_string(),
    },
    View {
        prefix: "ui://appointment/confirm/",
        suffix: "",
        name: "appointment-confirmation",
        description: "A page that confirms a patient's latest booking, without personal data.",
        mime_type: "text/html",
        render: confirmation_page,
    },
];

impl View {
    fn patient_id_in<'a>(&self, uri: &'a str) -> Option<&'a str> {
        uri.strip_prefix(self.prefix)?.strip_suffix(self.suffix)
    }

    fn uri(&self, patient_id: &str) -> String {
        format!("{}{patient_id}{}", self.prefix, self.suffix)
    }
}

pub(super) fn templates() -> Vec<ResourceTemplate> {
    let template = |view: &View| {
        ResourceTemplate::new(view.uri("{patient_id}"), view.name)
            .with_description(view.description)
            .with_mime_type(view.mime_type)
    };
    VIEWS.iter().map(template).collect()
}

pub(super) fn list() -> Vec<Resource> {
    let resource = |view: &View, patient_id: &str| {
        Resource::new(view.uri(patient_id), format!("{}-{patient_id}", view.name))
            .with_mime_type(view.mime_type)
    };
    PATIENTS
        .iter()
        .flat_map(|patient| VIEWS.iter().map(|view| resource(view, patient.patient_id)))
        .collect()
}

pub(super) fn read(uri: &str, records: &Records) -> Result<ResourceContents, ErrorData> {
    let found = VIEWS
        .iter()
        .find_map(|view| Some((view, view.patient_id_in(uri)?)));
    let Some((view, patient_id)) = found else {
        return Err(ErrorData::resource_not_found("Unknown resource.", None));
    };
    let patient = Patient::find(patient_id).map_err(|problem| match problem {
        Problem::UnknownPatient(_) => ErrorData::resource_not_found(problem.to_string(), None),
        _ => problem.into(),
    })?;
    Ok(ResourceContents::text((view.render)(patient, records), uri).with_mime_type(view.mime_type))
}

/// The page that confirms a booking. Hosts may cache and show it, so it has the booking's reference
/// and nothing about the patient.
fn confirmation_page(patient: &Patient, records: &Records) -> String {
    let status = match records.appointments_of(patient).last() {
        Some(appointment) => format!("Booking {} is confirmed.", appointment.appointment_id),
        None => "There is no booking to confirm.".to_owned(),
    };
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>Appointment</title>\n\
         <h1>{}</h1>\n<p>{}</p>\n</html>\n",
        escape_text(CLINIC),
        escape_text(&status),
    )
}

fn escape_text(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
