# yaml-language-server: $schema=schemas/cases.json
# All patients are synthetic.

callers:
  tutor: { scopes: ["patient/*.rs"], claims: { patient: p-001 } }
  pipeline: { scopes: [patient/Observation.c], claims: { patient: p-001 } }

cases:
  - { caller: tutor, tool: get_patient, args: { patient_id: p-001 }, expect: allow }
  - { caller: tutor, tool: list_appointments, args: { patient_id: p-001 }, expect: allow }
  - { caller: tutor, prompt: triage_summary, args: { patient_id: p-001 }, expect: allow }
  - { caller: tutor, resource: "patient://p-001/labs", expect: allow }

  - name: a pipeline records its patient's lab
    caller: pipeline
    tool: record_lab_observation
    args: { patient_id: p-001, loinc_code: 4548-4, value: 5.6 }
    expect: allow

  - { name: another patient's labs, caller: tutor, resource: "patient://p-002/labs", expect: policy_denied }

  - name: a search finds only the token's patient
    caller: tutor
    tool: search_patients
    args: { query: Synthetic }
    result: { patients: [{ patient_id: p-002 }, { patient_id: p-001 }, { name: No id }] }
    expect: allow
    expect_result: { patients: [{ patient_id: p-001 }] }

  - name: a search's result in another shape is withheld
    caller: tutor
    tool: search_patients
    args: { query: Synthetic }
    result: { matches: [{ patient_id: p-002 }] }
    expect: result_denied
    rule: own-patient-only

  - name: a token with no patient cannot search
    caller: { scopes: [patient/Patient.s] }
    tool: search_patients
    args: { query: Synthetic }
    expect: policy_denied

  - name: another patient
    caller: tutor
    tool: get_patient
    args: { patient_id: p-002 }
    expect: policy_denied

  - name: a token with no patient
    caller: { scopes: [patient/Patient.r] }
    tool: get_patient
    args: { patient_id: p-001 }
    expect: policy_denied

  - name: a tutor records nothing
    caller: tutor
    tool: record_lab_observation
    args: { patient_id: p-001 }
    expect: insufficient_scope
