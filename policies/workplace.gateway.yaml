# yaml-language-server: $schema=schemas/gateway.json
issuers:
  - issuer: https://login.example.com
servers:
  files:
    command: [mcp-server-filesystem, /srv/code]
    <<: &common { policy: workplace.yaml, env: { PATH: "${PATH}" }, withhold: [roots] }
  git: { <<: *common, command: [mcp-server-git, --repository, /srv/code] }
  web: { <<: *common, command: [mcp-server-fetch] }
  sql: { <<: *common, command: [mcp-server-sqlite, --db-path, /srv/data/shop.db] }
