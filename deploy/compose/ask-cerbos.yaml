# The `full` profile adds this to the finance server's policy. Cerbos decides by cerbos/policies/tool.yaml.
rules:
  - { name: supplier-in-good-standing, effect: external_authz, authorizer: cerbos, tools: [issue_payment] }
