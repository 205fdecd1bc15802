# Synthetic help-desk servers. Each uses another part of the gateway.
listen: 127.0.0.1:${GATEWAY_PORT}
issuers: [{ issuer: development, dev_key_file: dev.pem }]
endpoints:
  desk: { servers: [tickets, wiki], audiences: [training] }
servers:
  tickets: { url: "${UPSTREAM}", policy: plain.yaml, audiences: [training] }
  wiki: { url: "${UPSTREAM}", policy: plain.yaml, audiences: [training] }
  customers: { url: "${UPSTREAM}", policy: results.yaml, audiences: [training] }
