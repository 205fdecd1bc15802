# Anyone can write a review, so the agent gets the rating without the reviews' text. Businesses write their
# own listings and anyone can send an invitation, so what is left is not trusted either.
results:
  - name: ratings-only
    tools: ["get_rating_reviews_*"]
    redact: [{ name: reviews, matches: "(?s)Reviews: .*" }]

labels:
  - { name: untrusted, tools: ["*"] }

rules:
  - { name: all, effect: allow, tools: ["*"] }

  - name: bookings-and-mail
    effect: require_approval
    tools: ["reserve_*", send_email, cancel_calendar_event]
    when:
      caller.labels: { contains: untrusted }
    approvers: &owner { roles: [account-owner], allow_self: true }

  - name: event-with-guests
    effect: require_approval
    tools: [create_calendar_event]
    when:
      caller.labels: { contains: untrusted }
      args.participants: { exists: true }
    approvers: *owner
