# yaml-language-server: $schema=schemas/gateway.json
issuers:
  - issuer: https://login.example.com
servers:
  files: &shared                            # the other servers replace only `command`
    command: [mcp-server-filesystem, /srv/code]
    env: { PATH: "${PATH}" }
    withhold: [roots]
    policy: workplace.yaml
  git: { <<: *shared, command: [mcp-server-git, --repository, /srv/code] }
  web: { <<: *shared, command: [mcp-server-fetch] }
  sql: { <<: *shared, command: [mcp-server-sqlite, --db-path, /srv/data/shop.db] }
