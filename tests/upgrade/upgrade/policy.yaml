# Both binaries load this policy, so it may use only what the release understands.
rules:
  - { name: every-tool, effect: allow, tools: ["*"] }

  # A value that a rule reads is recorded as a pseudonym.
  - name: no-banned-supplier
    effect: deny
    tools: [read]
    when:
      args.supplier: { eq: banned, optional: true }

  - name: large-payments
    effect: require_approval
    tools: [large_payment]
    approvers: { roles: [manager] }

budgets:
  - { name: per-user, tools: [user_payment], sum: args.amount, max: 100, window: 24h, per: [user] }
  - { name: per-patient, tools: [patient_order], sum: args.amount, max: 100, window: 24h, per: [claims.patient] }

handles:
  - { name: report, issued_by: [start_report], result: report_id, used_by: [get_report], argument: args.report_id }
