//! A patient's record as FHIR R4.

use serde_json::{Value, json};

use super::{
    catalog::{Condition, Patient},
    records::{Lab, rfc3339},
};

const BASE_URL: &str = "https://synthetic.invalid/fhir";
const HL7_CODES: &str = "http://terminology.hl7.org/CodeSystem";

pub(super) fn bundle(patient: &Patient, labs: &[&Lab]) -> Value {
    let mut entries = vec![patient_entry(patient)];
    entries.extend(
        patient
            .conditions
            .iter()
            .map(|condition| condition_entry(patient, condition)),
    );
    entries.extend(labs.iter().map(|lab| observation_entry(lab)));
    json!({
        "resourceType": "Bundle",
        // HTEST is HL7's label for test data.
        "meta": { "security": [{ "system": format!("{HL7_CODES}/v3-ActReason"), "code": "HTEST" }] },
        "type": "collection",
        "entry": entries,
    })
}

fn patient_entry(patient: &Patient) -> Value {
    json!({
        "fullUrl": format!("{BASE_URL}/Patient/{}", patient.patient_id),
        "resource": {
            "resourceType": "Patient",
            "id": patient.patient_id,
            "name": [{ "text": patient.name }],
            "gender": patient.gender,
            "birthDate": patient.birth_date,
        },
    })
}

fn condition_entry(patient: &Patient, condition: &Condition) -> Value {
    let id = format!("{}-{}", patient.patient_id, condition.snomed_code);
    json!({
        "fullUrl": format!("{BASE_URL}/Condition/{id}"),
        "resource": {
            "resourceType": "Condition",
            "id": id,
            "clinicalStatus": concept(&format!("{HL7_CODES}/condition-clinical"), "active", "Active"),
            "code": concept("http://snomed.info/sct", condition.snomed_code, condition.name),
            "subject": { "reference": format!("Patient/{}", patient.patient_id) },
        },
    })
}

fn observation_entry(lab: &Lab) -> Value {
    json!({
        "fullUrl": format!("{BASE_URL}/Observation/{}", lab.observation_id),
        "resource": {
            "resourceType": "Observation",
            "id": lab.observation_id,
            "status": "final",
            "category": [concept(&format!("{HL7_CODES}/observation-category"), "laboratory", "Laboratory")],
            "code": concept("http://loinc.org", lab.test.loinc_code, lab.test.name),
            "subject": { "reference": format!("Patient/{}", lab.patient_id) },
            "effectiveDateTime": rfc3339(&lab.observed_at),
            "valueQuantity": {
                "value": lab.value,
                "unit": lab.test.unit,
                "system": "http://unitsofmeasure.org",
                "code": lab.test.unit,
            },
        },
    })
}

fn concept(system: &str, code: &str, text: &str) -> Value {
    json!({ "coding": [{ "system": system, "code": code }], "text": text })
}
