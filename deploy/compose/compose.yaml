# The gateway before the demo's synthetic servers.
#   docker compose up --build
#   docker compose --env-file full.env up --build    # adds a store, an authorizer and monitoring
name: mcp-pep

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-demo: &demo
  <<: *confined
  build: { context: ../.., dockerfile: deploy/Dockerfile, target: demo }
  init: true

services:
  # The demo issuer listens only on loopback, so the gateway and the servers join its network
  # namespace, as containers do in a pod. That is why the gateway's name and ports are here.
  issuer:
    <<: *demo
    command: issuer --listen 127.0.0.1:9000
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9000:9001"]
    networks: { default: { aliases: [gateway] } }

  # A published port does not reach a container's loopback, so this relays a browser to the issuer's sign-in page.
  login:
    <<: *confined
    image: alpine/socat:1.8.0.0
    command: TCP4-LISTEN:9001,bind=0.0.0.0,reuseaddr,fork TCP4:127.0.0.1:9000
    network_mode: service:issuer
    init: true

  gateway:
    <<: *confined
    build: { context: ../.., dockerfile: deploy/Dockerfile, target: gateway }
    command: run
    network_mode: service:issuer
    environment:
      MCP_PEP_CONFIG: /etc/mcp-pep/${GATEWAY_CONFIG:-gateway.yaml}
      FINANCE_MODE: ${FINANCE_MODE:-enforce}
      OTEL_TRACES_EXPORTER: ${GATEWAY_TRACES:-none}
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
    volumes:
      - .:/etc/mcp-pep:ro
      - ../../policies:/etc/policies:ro
      - state:/var/lib/mcp-pep
    tmpfs: [/tmp]
    stop_grace_period: 35s   # longer than limits.drain

  # The servers accept only tokens that the gateway minted.
  health:
    <<: *demo
    command: health --listen 127.0.0.1:8001 --issuer http://127.0.0.1:8080
    network_mode: service:issuer

  finance:
    <<: *demo
    command: finance --listen 127.0.0.1:8002 --issuer http://127.0.0.1:8080
    network_mode: service:issuer

  # `docker compose run --rm -T token` prints a token. `docker compose logs issuer` lists other clients.
  token:
    <<: *confined
    profiles: [tools]
    image: curlimages/curl:8.11.1
    command: >-
      --silent --show-error --fail-with-body http://127.0.0.1:9000/token
      --user payments-agent:payments-agent-demo-secret
      --data grant_type=client_credentials --data resource=http://127.0.0.1:8080/finance/mcp
    network_mode: service:issuer

  # This server takes no token of the gateway's. Each person pastes their own key into the console,
  # and what the `token` service prints stands in for such a key.
  personal:
    <<: *demo
    profiles: [full]
    command: >-
      finance --listen 127.0.0.1:8003 --issuer http://127.0.0.1:9000
      --audience http://127.0.0.1:8080/finance/mcp
    network_mode: service:issuer

  cerbos:
    <<: *confined
    profiles: [full]
    image: ghcr.io/cerbos/cerbos:0.55.0
    command: server --config /etc/cerbos/cerbos.yaml
    network_mode: service:issuer
    volumes: ["./cerbos:/etc/cerbos:ro"]
    tmpfs: [/tmp, /.cache]

  valkey:
    profiles: [full]
    image: valkey/valkey:9
    # The gateway refuses a store that could forget a budget.
    command: --port 6379 --dir /data --appendonly yes --maxmemory-policy noeviction
    volumes: ["valkey:/data"]

  collector:
    <<: *confined
    profiles: [full]
    image: otel/opentelemetry-collector:0.120.0
    volumes: ["./collector.yaml:/etc/otelcol/config.yaml:ro"]

  prometheus:
    profiles: [full]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9091:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring:/etc/monitoring:ro

  grafana:
    profiles: [full]
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/mcp-pep.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/mcp-pep.yaml:ro
      - ../monitoring:/etc/monitoring:ro

volumes:
  state:
  valkey:
