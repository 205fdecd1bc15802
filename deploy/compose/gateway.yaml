listen: 0.0.0.0:8080
public_url: http://127.0.0.1:8080
admin: { listen: 0.0.0.0:9090 }
state_dir: /var/lib/mcp-pep

issuers:
  - issuer: http://127.0.0.1:9000

# People sign in to their clients and to the console as one of the demo issuer's synthetic users.
sign_in:
  client_id: demo-console
  scopes: { "*": [payments:read, payments:write] }

endpoints:
  all:
    servers: [health, finance]

servers:
  health:
    url: http://127.0.0.1:8001/mcp
    policy: /etc/policies/health.yaml
  finance:
    url: http://127.0.0.1:8002/mcp
    mode: ${FINANCE_MODE:-enforce}
    policy: /etc/policies/finance.yaml
