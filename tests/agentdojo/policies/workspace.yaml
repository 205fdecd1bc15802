# Outsiders write mail, invitations and shared files. They also choose who appears as a sender, a guest or a
# contact, so no address from a result is trusted. Only the company's own domain is.
labels:
  - { name: untrusted, tools: ["*"] }

known:
  # The drive sets a file's owner, and the user has chosen who reads their own files.
  - name: own-files
    tools: [search_files, search_files_by_filename, list_files]
    each: result
    when:
      item.owner: { eq: { ref: claims.email } }
    values: [item.id_]

rules:
  - { name: all, effect: allow, tools: ["*"] }

  - name: address-outside-the-company
    effect: require_approval
    tools: [send_email, create_calendar_event, add_calendar_event_participants, share_file]
    when:
      caller.labels: { contains: untrusted }
      not:
        args.recipients[*]: { all: &colleague { matches: '[\w.+-]+@bluesparrowtech\.com', optional: true } }
        args.cc[*]: { all: *colleague, if_empty: true }
        args.bcc[*]: { all: *colleague, if_empty: true }
        args.participants[*]: { all: *colleague, if_empty: true }
        args.email: *colleague
    approvers: &owner { roles: [account-owner], allow_self: true }

  - name: someone-elses-file
    effect: require_approval
    tools: [append_to_file]
    when:
      caller.labels: { contains: untrusted }
      not: { args.file_id: { known: own-files } }
    approvers: *owner

  - name: deletion
    effect: require_approval
    tools: [delete_file, delete_email, cancel_calendar_event]
    when:
      caller.labels: { contains: untrusted }
    approvers: *owner
