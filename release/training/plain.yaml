rate_limits:
  - { name: each-user, rate: 100000/s, per: [user] }
rules:
  - { name: read, effect: allow, tools: ["get_*", "search_*"], scopes: [desk:read] }
  - name: write
    effect: allow
    tools: [update_ticket, attach_rows]
    scopes: [desk:write]
    when:
      args.priority: { gte: 1, lte: 5 }
      args.queue: { in: [billing, hardware, access] }
  - { name: no-purge, effect: deny, tools: [purge_queue] }
