# Add these to example-values.yaml, with a second --values. The Secret mcp-pep-env then needs CLIENT_SECRET too.
config:
  # People's clients, and the console, sign in through the issuer.
  sign_in:
    client_id: mcp-pep
    client_secret: ${CLIENT_SECRET}
    scopes: { engineer: [payments:read] }

  # Clients call https://mcp.example.com/all/mcp.
  endpoints:
    all: { servers: "*" }

  # The sidecar below answers on loopback.
  authorizers:
    entitlements: { url: "http://127.0.0.1:3592" }

  health_interval: 1m

  servers:
    # Each person connects their own account.
    tracker:
      url: https://tracker.example.com/mcp
      path: false
      credential: user_oauth
      policy: tracker.yaml
    # Its calls are recorded and not refused, until `mcp-pep learn` has drafted a policy.
    search:
      url: http://search.search.svc:8000/mcp
      mode: observe
      policy: { rules: [] }

files:
  tracker.yaml: |
    rules:
      - { name: use-issues, effect: allow, tools: [find_issues, create_issue] }
      - { name: entitled, effect: external_authz, authorizer: entitlements, tools: [create_issue] }
      - name: ask-after-reading-issues
        effect: require_approval
        tools: [create_issue]
        when: { caller.labels: { contains: untrusted } }
        approvers: { self: true }
    labels:
      - { name: untrusted, tools: [find_issues], expires: 8h }
    results:
      - { name: no-secrets, tools: ["*"], redact: [secrets] }

# Make the ConfigMap `cerbos` from cerbos.yaml and Cerbos's policies, as in deploy/compose/cerbos.
sidecars:
  - name: cerbos
    image: ghcr.io/cerbos/cerbos:0.55.0
    args: [server, --config, /etc/cerbos/cerbos.yaml]
    volumeMounts:
      - { name: cerbos, mountPath: /etc/cerbos, readOnly: true }
extraVolumes:
  - name: cerbos
    configMap:
      name: cerbos
      items:
        - { key: cerbos.yaml, path: cerbos.yaml }
        - { key: tool.yaml, path: policies/tool.yaml }

networkPolicy:
  servers:
    tracker: { external: true }
    search:
      namespace: search
      podLabels: { app: search }
