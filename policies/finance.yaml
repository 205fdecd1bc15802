# yaml-language-server: $schema=schemas/policy.json
rules:
  - name: see-payments
    effect: allow
    tools: [list_payments, list_invoices]
    scopes: [payments:read]

  - name: pay-suppliers
    effect: allow
    tools: [issue_payment]
    scopes: [payments:write]
    when:
      args.amount: { gt: 0 }

  # Also refuses "250000" in quotes, and a missing amount: what cannot be judged does not pass.
  - name: large-payments-need-a-manager
    effect: require_approval
    tools: [issue_payment]
    when:
      args.amount: { gt: 10_000 }
    approvers: { roles: [finance-manager] }

  - name: payment-ceiling
    effect: deny
    tools: [issue_payment]
    when:
      args.amount: { gt: 1_000_000 }
    message: Payments above 1,000,000 go through treasury.

  # An invoice may hold an injected order. Whoever has read one pays only earlier suppliers unasked.
  - name: new-supplier-after-an-invoice
    effect: require_approval
    tools: [issue_payment]
    when:
      caller.labels: { contains: untrusted }
      not: { args.supplier: { known: suppliers } }
    approvers: { roles: [finance-manager] }

labels:
  - { name: untrusted, tools: [list_invoices], expires: 8h }

# An outsider can send an invoice in any name, but cannot write the list of payments.
known:
  - { name: suppliers, tools: [list_payments], values: ["result.payments[*].supplier"] }

results:
  - { name: hide-accounts, tools: [list_invoices], mask: ["result.invoices[*].account"] }

# A threshold alone is beaten by splitting the payment.
budgets:
  - { name: daily-spend, tools: [issue_payment], sum: args.amount, max: 300_000, window: 24h, per: [user] }

scope_implies:
  payments:write: [payments:read]

rate_limits:
  - { name: per-agent, rate: 60/min, burst: 20 }

audit:
  reveal: [args.amount, args.supplier]
