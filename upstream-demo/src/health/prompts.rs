//! The health server's prompt.

use rmcp::{
    ErrorData,
    handler::server::wrapper::Parameters,
    model::{PromptMessage, Role},
    prompt, prompt_router,
};

use super::{Health, catalog::Patient, tools::PatientArguments};

#[prompt_router(vis = "pub(super)")]
impl Health {
    /// Ask for a triage summary of a patient's conditions and labs.
    #[prompt]
    fn triage_summary(
        &self,
        Parameters(arguments): Parameters<PatientArguments>,
    ) -> Result<Vec<PromptMessage>, ErrorData> {
        let patient = Patient::find(&arguments.patient_id)?;
        let conditions: Vec<_> = patient
            .conditions
            .iter()
            .map(|condition| condition.name)
            .collect();
        let labs: Vec<_> = self
            .records
            .lock()
            .labs_of(patient)
            .iter()
            .map(|lab| {
                format!(
                    "{} {} {} on {}",
                    lab.test.name,
                    lab.value,
                    lab.test.unit,
                    lab.observed_at.date()
                )
            })
            .collect();
        let text = format!(
            "Write a short triage summary of the synthetic patient {}, most urgent point first.\n\
             Born: {}\nConditions: {}\nLabs: {}",
            patient.patient_id,
            patient.birth_date,
            conditions.join("; "),
            labs.join("; "),
        );
        Ok(vec![PromptMessage::new_text(Role::User, text)])
    }
}
