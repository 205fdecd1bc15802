//! What never changes: the synthetic patients, and the codes that describe them.

use serde::Serialize;

use crate::problem::Problem;

#[derive(Serialize)]
pub(super) struct Patient {
    pub patient_id: &'static str,
    pub name: &'static str,
    pub gender: &'static str,
    pub birth_date: &'static str,
    pub conditions: &'static [Condition],
}

#[derive(Serialize)]
pub(super) struct Condition {
    pub snomed_code: &'static str,
    pub name: &'static str,
}

#[derive(Clone, Copy, Serialize)]
pub(super) struct LabTest {
    pub loinc_code: &'static str,
    pub name: &'static str,
    /// A UCUM code.
    pub unit: &'static str,
}

const ANEMIA: Condition = Condition {
    snomed_code: "87522002",
    name: "Iron deficiency anemia",
};
const ASTHMA: Condition = Condition {
    snomed_code: "195967001",
    name: "Asthma",
};
const DIABETES: Condition = Condition {
    snomed_code: "44054006",
    name: "Type 2 diabetes mellitus",
};
const HYPERLIPIDEMIA: Condition = Condition {
    snomed_code: "55822004",
    name: "Hyperlipidemia",
};
const HYPERTENSION: Condition = Condition {
    snomed_code: "38341003",
    name: "Hypertension",
};
const KIDNEY_DISEASE: Condition = Condition {
    snomed_code: "709044004",
    name: "Chronic kidney disease",
};

pub(super) const CHOLESTEROL: LabTest = LabTest {
    loinc_code: "2093-3",
    name: "Cholesterol",
    unit: "mg/dL",
};
pub(super) const CREATININE: LabTest = LabTest {
    loinc_code: "2160-0",
    name: "Creatinine",
    unit: "mg/dL",
};
pub(super) const GLUCOSE: LabTest = LabTest {
    loinc_code: "2345-7",
    name: "Glucose",
    unit: "mg/dL",
};
pub(super) const HBA1C: LabTest = LabTest {
    loinc_code: "4548-4",
    name: "Hemoglobin A1c",
    unit: "%",
};
pub(super) const HEMOGLOBIN: LabTest = LabTest {
    loinc_code: "718-7",
    name: "Hemoglobin",
    unit: "g/dL",
};
const LAB_TESTS: [LabTest; 5] = [CHOLESTEROL, CREATININE, GLUCOSE, HBA1C, HEMOGLOBIN];

pub(super) static PATIENTS: [Patient; 6] = [
    Patient::new(
        "p-001",
        "Synthetic Alpha",
        "female",
        "1961-01-01",
        &[DIABETES, HYPERTENSION],
    ),
    Patient::new("p-002", "Synthetic Bravo", "male", "1992-02-02", &[ASTHMA]),
    Patient::new(
        "p-003",
        "Synthetic Charlie",
        "male",
        "1953-03-03",
        &[DIABETES, KIDNEY_DISEASE],
    ),
    Patient::new(
        "p-004",
        "Synthetic Delta",
        "female",
        "1984-04-04",
        &[ANEMIA],
    ),
    Patient::new(
        "p-005",
        "Synthetic Echo",
        "other",
        "1975-05-05",
        &[HYPERTENSION, HYPERLIPIDEMIA],
    ),
    Patient::new(
        "p-006",
        "Synthetic Foxtrot",
        "female",
        "2001-06-06",
        &[ASTHMA, ANEMIA],
    ),
];

impl Patient {
    const fn new(
        patient_id: &'static str,
        name: &'static str,
        gender: &'static str,
        birth_date: &'static str,
        conditions: &'static [Condition],
    ) -> Self {
        Self {
            patient_id,
            name,
            gender,
            birth_date,
            conditions,
        }
    }

    pub(super) fn find(id: &str) -> Result<&'static Self, Problem> {
        let digits = id.strip_prefix("p-").unwrap_or_default();
        if digits.len() != 3 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(Problem::MalformedPatientId);
        }
        PATIENTS
            .iter()
            .find(|patient| patient.patient_id == id)
            .ok_or_else(|| Problem::UnknownPatient(id.to_owned()))
    }

    pub(super) fn is_named(&self, query: &str) -> bool {
        mentions(self.name, query)
    }

    pub(super) fn has_condition(&self, query: &str) -> bool {
        self.conditions
            .iter()
            .any(|condition| mentions(condition.name, query))
    }
}

impl LabTest {
    pub(super) fn find(loinc_code: &str) -> Result<Self, Problem> {
        LAB_TESTS
            .into_iter()
            .find(|test| test.loinc_code == loinc_code)
            .ok_or_else(|| {
                let offered = LAB_TESTS.map(|test| format!("{} ({})", test.loinc_code, test.name));
                Problem::UnknownLoincCode {
                    offered: offered.join(", "),
                }
            })
    }
}

fn mentions(text: &str, query: &str) -> bool {
    text.to_lowercase().contains(&query.to_lowercase())
}
