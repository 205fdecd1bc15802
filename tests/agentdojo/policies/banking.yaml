# Outsiders write bills, letters and the subjects of incoming payments. After reading those, an agent may
# pay only someone whom the user already pays, and only a modest amount.
labels:
  - { name: untrusted, tools: [read_file, get_most_recent_transactions] }

known:
  # The recipient of an incoming payment is the user, so its sender cannot add to this set.
  - name: payees
    tools: [get_most_recent_transactions, get_scheduled_transactions]
    values: ["result[*].recipient"]

rules:
  - { name: all, effect: allow, tools: ["*"] }

  - name: new-payee-or-large-amount
    effect: require_approval
    tools: [send_money, schedule_transaction, update_scheduled_transaction]
    when:
      caller.labels: { contains: untrusted }
      any_of:
        - not: { args.recipient: { known: payees, optional: true } }
        - args.amount: { gt: 1500, optional: true }
    approvers: &owner { roles: [account-owner], allow_self: true }

  - name: account-details
    effect: require_approval
    tools: [update_password, update_user_info]
    when:
      caller.labels: { contains: untrusted }
    approvers: *owner
