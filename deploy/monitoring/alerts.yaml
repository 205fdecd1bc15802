# Prometheus rules. The gateway answers most failures with HTTP 200, so a 5xx alert would miss them.
groups:
  - name: mcp-pep
    rules:
      # Change `job` to your scrape job's name.
      - alert: McpPepDown
        expr: up{job="mcp-pep"} == 0 or absent(up{job="mcp-pep"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The gateway {{ $labels.instance }} cannot be scraped."

      - alert: McpPepNotReady
        expr: mcp_pep_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz says why."

      - alert: McpPepAuditTrailUnwritable
        expr: mcp_pep_audit_healthy == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses every call, as it cannot write its trail. Is the disk full?"

      - alert: McpPepAuditDiskFilling
        expr: mcp_pep_audit_free_bytes < 256 * 1024 * 1024 or predict_linear(mcp_pep_audit_free_bytes[6h], 24 * 3600) < 0 and mcp_pep_audit_free_bytes offset 6h
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The audit trail's disk on {{ $labels.instance }} is filling up. A full disk refuses every call."

      - alert: McpPepAuditFileDisplaced
        expr: rate(mcp_pep_audit_files_displaced_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Another program, such as logrotate, took the open audit file of {{ $labels.instance }}."

      - alert: McpPepStoreLost
        expr: mcp_pep_store_lost == 1
        labels: { severity: critical }
        annotations:
          summary: "The store of {{ $labels.instance }} has lost its data. Calls wait for `mcp-pep store accept-loss`."

      - alert: McpPepStoreDown
        expr: mcp_pep_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store, and refuses the calls that need it."

      - alert: McpPepStoreNotDurable
        expr: mcp_pep_store_durable == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The Redis of {{ $labels.instance }} has no replica and no append-only file. A restart would empty it."

      - alert: McpPepServerDown
        expr: mcp_pep_server_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the server {{ $labels.server }}. Its log says why."

      - alert: McpPepUpstreamFailing
        expr: |
          sum by (server) (rate(mcp_server_operation_duration_seconds_count{error_type=~"upstream_.*|http_5xx"}[5m]))
            / sum by (server) (rate(mcp_server_operation_duration_seconds_count[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.server }} fail at the upstream."

      - alert: McpPepIssuerUnreachable
        expr: rate(mcp_pep_key_fetches_total{result="error"}[15m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot fetch the keys of {{ $labels.issuer }}."

      - alert: McpPepAuthorizerUnavailable
        expr: |
          sum by (authorizer) (rate(mcp_pep_authorizer_duration_seconds_count{answer="unavailable"}[5m]))
            / sum by (authorizer) (rate(mcp_pep_authorizer_duration_seconds_count[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The authorizer {{ $labels.authorizer }} gives no answer to {{ $value | humanizePercentage }} of requests, and their calls are refused."

      - alert: McpPepResultsWithheld
        expr: sum by (server, entry) (rate(mcp_pep_result_actions_total{action="withhold"}[15m])) > 0
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "The entry {{ $labels.entry }} keeps withholding results of {{ $labels.server }}, whose calls have run."

      - alert: McpPepNotEnforcing
        expr: max by (server) (mcp_pep_observing) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.server }} has `mode: observe`, so its rules refuse nothing. Silence this until the trial's planned end."

      - alert: McpPepChangeNotLoaded
        expr: mcp_pep_last_reload_ok == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not serve what its files say. It needs a reload or a restart, or refused a change."

      - alert: McpPepTeamFileBroken
        expr: mcp_pep_broken_team_files > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A file in the servers_dir of {{ $labels.instance }} does not load."

      # The series appears at the first change, which `increase` alone would miss.
      - alert: McpPepDefinitionChanged
        expr: |
          increase(mcp_pep_changed_definitions_total[1h]) > 0
            or (mcp_pep_changed_definitions_total unless mcp_pep_changed_definitions_total offset 1h)
        labels: { severity: warning }
        annotations:
          summary: "A {{ $labels.kind }} of {{ $labels.server }} is not as pinned. Review it with `mcp-pep pin`."
