# From the repository's root, with BuildKit:
#   docker build -f deploy/Dockerfile -t mcp-pep:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY gateway gateway
COPY upstream-demo upstream-demo
COPY policies/*.yaml policies/
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --workspace \
    && install -s -D -t /out target/release/mcp-pep target/release/upstream-demo

FROM debian:bookworm-slim AS base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# The only folder that is written, so the root can be read-only. A new volume takes this owner.
RUN install -d -o 65532 -g 65532 -m 700 /var/lib/mcp-pep
USER 65532:65532

# The synthetic servers and their token issuer: `--target demo`.
FROM base AS demo
COPY --from=build /out/upstream-demo /usr/local/bin/
ENTRYPOINT ["upstream-demo"]

FROM base AS gateway
COPY --from=build /out/mcp-pep /usr/local/bin/
ENV MCP_PEP_CONFIG=/etc/mcp-pep/gateway.yaml
EXPOSE 8080 9090
ENTRYPOINT ["mcp-pep"]
CMD ["run"]
