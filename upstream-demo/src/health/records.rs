//! What tools change: appointments, lab results and cohort reports.

use jiff::civil::{DateTime, date};
use serde::{Serialize, Serializer};

use super::catalog::{CHOLESTEROL, CREATININE, GLUCOSE, HBA1C, HEMOGLOBIN, LabTest, Patient};
use crate::recent::Recent;

pub(super) struct Records {
    pub appointments: Recent<Appointment>,
    pub labs: Recent<Lab>,
    pub cohort_tasks: Recent<CohortTask>,
}

#[derive(Clone, Serialize)]
pub(super) struct Appointment {
    pub appointment_id: String,
    pub patient_id: &'static str,
    #[serde(serialize_with = "as_utc")]
    pub when: DateTime,
    pub reason: String,
}

#[derive(Clone, Serialize)]
pub(super) struct Lab {
    pub observation_id: String,
    pub patient_id: &'static str,
    #[serde(flatten)]
    pub test: LabTest,
    pub value: f64,
    #[serde(serialize_with = "as_utc")]
    pub observed_at: DateTime,
}

#[derive(Clone)]
pub(super) struct CohortTask {
    pub task_id: String,
    pub condition: String,
    pub polled: bool,
}

const SEED_APPOINTMENTS: [(&str, DateTime, &str); 7] = [
    ("p-001", date(2026, 1, 12).at(9, 0, 0, 0), "Diabetes review"),
    (
        "p-001",
        date(2026, 4, 13).at(10, 30, 0, 0),
        "Blood pressure check",
    ),
    ("p-002", date(2026, 2, 3).at(14, 0, 0, 0), "Inhaler review"),
    (
        "p-003",
        date(2026, 2, 17).at(11, 0, 0, 0),
        "Kidney function review",
    ),
    ("p-004", date(2026, 3, 5).at(8, 30, 0, 0), "Iron follow-up"),
    ("p-005", date(2026, 3, 19).at(15, 0, 0, 0), "Lipid review"),
    ("p-006", date(2026, 4, 2).at(13, 0, 0, 0), "Annual check"),
];

const SEED_LABS: [(&str, LabTest, f64); 8] = [
    ("p-001", HBA1C, 7.4),
    ("p-001", GLUCOSE, 148.0),
    ("p-002", HEMOGLOBIN, 14.6),
    ("p-003", HBA1C, 8.1),
    ("p-003", CREATININE, 1.9),
    ("p-004", HEMOGLOBIN, 10.2),
    ("p-005", CHOLESTEROL, 246.0),
    ("p-006", HEMOGLOBIN, 11.1),
];
const SEED_LABS_OBSERVED_AT: DateTime = date(2026, 1, 5).at(8, 0, 0, 0);

impl Records {
    pub(super) fn seeded() -> Self {
        let mut records = Self {
            appointments: Recent::new("appt"),
            labs: Recent::new("obs"),
            cohort_tasks: Recent::new("task"),
        };
        for (patient_id, when, reason) in SEED_APPOINTMENTS {
            records.book(patient_id, when, reason);
        }
        for (patient_id, test, value) in SEED_LABS {
            records.record_lab(patient_id, test, value, SEED_LABS_OBSERVED_AT);
        }
        records
    }

    pub(super) fn book(
        &mut self,
        patient_id: &'static str,
        when: DateTime,
        reason: &str,
    ) -> Appointment {
        self.appointments.add(|appointment_id| Appointment {
            appointment_id,
            patient_id,
            when,
            reason: reason.to_owned(),
        })
    }

    pub(super) fn record_lab(
        &mut self,
        patient_id: &'static str,
        test: LabTest,
        value: f64,
        observed_at: DateTime,
    ) -> Lab {
        self.labs.add(|observation_id| Lab {
            observation_id,
            patient_id,
            test,
            value,
            observed_at,
        })
    }

    /// In the order of booking.
    pub(super) fn appointments_of(&self, patient: &Patient) -> Vec<&Appointment> {
        self.appointments
            .iter()
            .filter(|appointment| appointment.patient_id == patient.patient_id)
            .collect()
    }

    pub(super) fn labs_of(&self, patient: &Patient) -> Vec<&Lab> {
        self.labs
            .iter()
            .filter(|lab| lab.patient_id == patient.patient_id)
            .collect()
    }
}

/// Every stored time is in UTC.
pub(super) fn rfc3339(time: &DateTime) -> String {
    format!("{time:.0}Z")
}

fn as_utc<S: Serializer>(time: &DateTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&rfc3339(time))
}
