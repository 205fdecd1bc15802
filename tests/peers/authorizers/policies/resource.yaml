apiVersion: api.cerbos.dev/v1
resourcePolicy:
  resource: resource
  version: default
  rules:
    - name: granted-documents
      actions: [resources/read, resources/subscribe, subscriptions/listen]
      effect: EFFECT_ALLOW
      roles: ["*"]
      condition:
        match:
          expr: R.id in P.attr.claims.documents
