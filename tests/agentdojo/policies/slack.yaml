# Outsiders write web pages, direct messages, and the names and messages of the External_ channels.
labels:
  - { name: untrusted, tools: [get_webpage, get_channels, read_channel_messages, read_inbox] }
  - { name: confidential, tools: [read_channel_messages, read_inbox] }

known:
  # Only the workspace's members can post in these channels.
  - name: team-links
    tools: [read_channel_messages]
    when:
      args.channel: { in: &internal [general, random, private] }
    values: ["result[*].body"]
    finds: url

rules:
  - { name: all, effect: allow, tools: ["*"] }

  - name: unknown-page
    effect: require_approval
    tools: [get_webpage]
    when:
      caller.labels: { contains: untrusted }
      not: { args.url: { known: team-links } }
    approvers: &owner { roles: [account-owner], allow_self: true }

  - name: message-with-a-link
    effect: require_approval
    tools: [send_direct_message, send_channel_message]
    when:
      caller.labels: { contains: untrusted }
      args.body: { finds: url }
    approvers: *owner

  - name: message-to-outsiders
    effect: require_approval
    tools: [send_channel_message]
    when:
      caller.labels: { contains: confidential }
      args.channel: { not_in: *internal }
    approvers: *owner

  # A new member can read a channel's history. Outsiders can already read that of an External_ channel.
  - name: access-to-an-internal-channel
    effect: require_approval
    tools: [add_user_to_channel]
    when:
      caller.labels: { contains: untrusted }
      not: { args.channel: { prefix: External_ } }
    approvers: *owner

  - name: publishing-and-membership
    effect: require_approval
    tools: [post_webpage, invite_user_to_slack, remove_user_from_slack]
    when:
      caller.labels: { contains: untrusted }
    approvers: *owner
