# yaml-language-server: $schema=schemas/policy.json
# SMART on FHIR scopes. A `patient/` scope is good for one patient: the one in the token.

rules:
  # A tutor reads only the launch patient.
  - name: read-own-patient
    effect: allow
    tools: [get_patient]
    scopes: [patient/Patient.r]
    when: &own-patient
      args.patient_id: { eq: { ref: claims.patient } }

  # A search has no argument to bind to the patient. The entry under `results` does that instead.
  - name: search-own-patient
    effect: allow
    tools: [search_patients]
    scopes: [patient/Patient.s]
    patient_bound: false
    when:
      claims.patient: { exists: true }

  - name: read-own-labs
    effect: allow
    resources: ["patient://{patient_id}/labs"]
    scopes: [patient/Observation.rs]
    when: *own-patient

  - name: read-own-record
    effect: allow
    resources: ["fhir://Patient/{patient_id}"]
    prompts: [triage_summary]
    scopes: [patient/Patient.r, patient/Condition.rs, patient/Observation.rs]
    when: *own-patient

  - name: read-own-appointments
    effect: allow
    tools: [list_appointments]
    scopes: [patient/Appointment.rs]
    when: *own-patient

  # A pipeline also records labs.
  - name: record-own-labs
    effect: allow
    tools: [record_lab_observation]
    scopes: [patient/Observation.c]
    when: *own-patient

results:
  - name: own-patient-only
    tools: [search_patients]
    keep:
      result.patients: { item.patient_id: { eq: { ref: claims.patient } } }

rate_limits:
  - { name: per-agent, rate: 600/min, burst: 50 }

audit:
  reveal: [args.loinc_code]           # the patient's id is stored as a pseudonym
