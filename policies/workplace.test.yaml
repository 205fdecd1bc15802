# yaml-language-server: $schema=schemas/cases.json
cases:
  - caller: { roles: [engineer], claims: { team: payments } }
    calls:
      - { tool: read_text_file, args: { path: /srv/code/main.py }, expect: allow }
      - { tool: read_text_file, args: { path: /srv/code/.env }, expect: policy_denied }
      - { tool: write_file, args: { path: /srv/code/main.py }, expect: require_approval }
      - { tool: write_query, args: { query: DELETE FROM jobs WHERE id = 1 }, expect: require_approval }
      - { tool: fetch, args: { url: "https://docs.example.com:8443/" }, expect: policy_denied }
      - tool: git_show
        args: { repo_path: /srv/code, revision: HEAD }
        result: "+DB_PASSWORD=synthetic-4f9Qz7Lm"
        expect: allow
        expect_result: "+DB_PASSWORD=[REDACTED:secrets]"
  - caller: { roles: [analyst] }
    calls:
      - { tool: read_query, args: { query: SELECT * FROM customers LIMIT 5 }, expect: invalid_arguments }
      - { tool: fetch, args: &docs { url: "https://docs.example.com/" }, expect: allow }
      - { tool: read_query, args: { query: SELECT name FROM customers LIMIT 5 }, expect: allow }
      - { tool: fetch, args: *docs, expect: policy_denied }    # since the query has read customer data
  - caller: { roles: [contractor] }
    calls:
      - { tool: fetch, args: *docs, time: 2027-07-09T17:59:00+01:00, expect: allow }
      - { tool: fetch, args: *docs, time: 2027-07-09T18:00:00+01:00, expect: policy_denied }
      - { tool: fetch, args: *docs, time: 2027-07-10T12:00:00+01:00, expect: policy_denied }
