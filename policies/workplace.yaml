# yaml-language-server: $schema=schemas/policy.json
timezone: Europe/Lisbon
rules:
  - name: engineers-work-in-one-folder
    effect: allow
    tools: &file-tools [read_text_file, list_directory, write_file, edit_file]
    only_args: [path, content, edits]       # `head` and `tail` could cut a secret in two
    when: { caller.roles: { contains: engineer }, args.path: { under: /srv/code } }
  - name: no-secret-files
    effect: deny
    tools: *file-tools
    when: { args.path: { glob: ["**/.env*", "**/*.env", "**/*.pem", "**/.git/**"] } }
  - name: engineers-read-history
    effect: allow
    tools: [git_log, git_show]
    when: { caller.roles: { contains: engineer }, args.repo_path: { eq: /srv/code } }
  - name: analysts-query
    effect: allow
    tools: [read_query]
    when:
      caller.roles: { contains: analyst }
      args.query:
        sql: { dialect: sqlite, tables: [customers, orders], without_columns: [ssn, email], max_rows: 1000 }
    message: >-
      Send one SELECT on `customers` or `orders`. Name its columns, leave out `ssn` and `email`,
      and end with a LIMIT of at most 1000, even for a count.
  - name: listed-sites
    effect: allow
    tools: [fetch]
    only_args: [url]                        # `start_index` could cut a secret in two
    when: { args.url: { host_in: ["docs.example.com:443"] } }
  - name: users-confirm-writes
    effect: require_approval
    tools: [write_file, edit_file]
    approvers: { self: true }
  - name: engineers-delete-jobs
    effect: allow
    tools: [write_query]
    when:
      caller.roles: { contains: engineer }
      args.query: { sql: { dialect: sqlite, statements: [delete], tables: [jobs] } }
  - name: a-lead-approves-deletes
    effect: require_approval
    tools: [write_query]
    approvers: { roles: [lead], same: claims.team }
  - name: customer-data-stays-inside
    effect: deny
    tools: [fetch, write_file, edit_file]   # a written file may be pushed elsewhere
    when: { caller.labels: { contains: customer-data } }
  - name: contractors-keep-office-hours
    effect: deny
    tools: ["*"]
    when:
      caller.roles: { contains: contractor }
      any_of:
        - now.weekday: { in: [saturday, sunday] }
        - not: { now.time: { gte: "09:00", lt: "18:00" } }
labels:
  - { name: customer-data, tools: [read_query], expires: 8h }
results:
  - { name: no-secrets, tools: ["*"], redact: [secrets] }
