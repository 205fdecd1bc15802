# yaml-language-server: $schema=schemas/cases.json
callers:
  clerk: { scopes: [payments:write] }
  auditor: { scopes: [payments:read] }

cases:
  - { name: whoever pays may look, caller: clerk, tool: list_payments, expect: allow }

  - name: whoever looks may not pay
    caller: auditor
    tool: issue_payment
    args: { supplier: s-042, amount: 50 }
    expect: insufficient_scope

  - name: the most that needs no manager
    caller: clerk
    tool: issue_payment
    args: { supplier: s-042, amount: 10_000 }
    expect: allow

  - name: a cent more
    caller: clerk
    tool: issue_payment
    args: { supplier: s-042, amount: 10000.01 }
    expect: require_approval
    rule: large-payments-need-a-manager

  - name: above the ceiling
    caller: clerk
    tool: issue_payment
    args: { supplier: s-042, amount: 1_000_001 }
    expect: policy_denied
    rule: payment-ceiling

  - name: an amount in quotes
    caller: clerk
    tool: issue_payment
    args: { supplier: s-042, amount: "250000" }
    expect: invalid_arguments

  - name: a negative amount
    caller: clerk
    tool: issue_payment
    args: { supplier: s-042, amount: -50 }
    expect: policy_denied

  - name: an invoice's account is masked
    caller: auditor
    tool: list_invoices
    result: { invoices: [{ supplier: s-042, account: SYNTHETIC-0042 }] }
    expect: allow
    expect_result: { invoices: [{ supplier: s-042, account: "S********-****" }] }

  - name: after an invoice, only an earlier supplier is paid at once
    caller: clerk
    calls:
      - { tool: list_payments, result: { payments: [{ supplier: s-042, amount: 50 }] }, expect: allow }
      - { tool: list_invoices, result: { invoices: [{ supplier: s-666 }] }, expect: allow, expect_labels: [untrusted] }
      - { tool: issue_payment, args: { supplier: s-042, amount: 120 }, expect: allow }
      - tool: issue_payment
        args: { supplier: s-666, amount: 900 }
        expect: require_approval
        rule: new-supplier-after-an-invoice
