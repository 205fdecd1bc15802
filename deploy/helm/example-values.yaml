# Two replicas in front of one server. docs/guides/kubernetes.md shows how to make the Secrets.
replicas: 2
keysSecret: mcp-pep-keys
envFrom:
  - secretRef: { name: mcp-pep-env }

config:
  public_url: https://mcp.example.com
  store: rediss://:${REDIS_PASSWORD}@redis.example.com:6379
  issuers:
    - issuer: https://login.example.com
  servers:
    finance:
      url: http://finance.finance.svc:8000/mcp
      policy: finance.yaml

files:
  finance.yaml: |
    rules:
      - name: see-payments
        effect: allow
        tools: [list_payments]
        scopes: [payments:read]

ingress:
  enabled: true
  tlsSecret: mcp-example-com

networkPolicy:
  servers:
    finance:
      namespace: finance
      podLabels: { app: finance }
  monitoring:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }
