apiVersion: api.cerbos.dev/v1
resourcePolicy:
  resource: tool
  version: default
  rules:
    - name: clerks-speak-of-their-team
      actions: [tools/call]
      effect: EFFECT_ALLOW
      roles: ["*"]
      condition:
        match:
          all:
            of:
              - expr: R.id == "echo" && "clerk" in P.attr.roles
              - expr: R.attr.arguments.message.startsWith(P.attr.claims.team)
      output:
        when:
          conditionNotMet: '"only a clerk, and only of their own team"'

    - name: nothing-confidential
      actions: [release_result]
      effect: EFFECT_ALLOW
      roles: ["*"]
      condition:
        match:
          expr: R.attr.result.content.all(block, !block.text.contains("confidential"))
