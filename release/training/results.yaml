rules:
  - { name: read, effect: allow, tools: ["get_*", "search_*"], scopes: [desk:read] }
  - { name: write, effect: allow, tools: [update_ticket, attach_rows], scopes: [desk:write] }
  - name: nothing-urgent-after-mail
    effect: deny
    tools: [update_ticket]
    when: { caller.labels: { contains: read-mail }, args.priority: { gt: 5 } }
labels:
  - { name: read-mail, tools: [get_mail] }
results:
  - { name: no-secrets, tools: ["get_*"], redact: [secrets, email, card, phone] }
  - { name: no-phones, tools: [search_rows], remove: [result..phone], mask: ["result.hits[*].owner"] }
