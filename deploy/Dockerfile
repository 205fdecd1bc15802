# A release's image holds the static, guided binary of an unpacked archive:
#   docker build -f deploy/Dockerfile --build-context binaries=mcp-pep-0.2.0-x86_64-linux -t mcp-pep:0.2.0 .
# Without --build-context, the first two stages compile an ordinary release build of the checkout.

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock LICENSE ./
COPY .cargo .cargo
COPY gateway gateway
COPY upstream-demo upstream-demo
COPY policies/*.yaml policies/
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --workspace \
    && install -s -D -t /out target/release/mcp-pep target/release/upstream-demo \
    && install -m 644 -D -t /out/licenses LICENSE

FROM scratch AS binaries
COPY --from=build /out /

# Debian, so that an image on top of this one can install a stdio server.
FROM docker.io/library/debian:bookworm-slim AS base
COPY --from=docker.io/library/buildpack-deps:bookworm-curl /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# The gateway keeps its state here, so the root can be read-only. A new volume takes this owner.
RUN install -d -o 65532 -g 65532 -m 700 /var/lib/mcp-pep
USER 65532:65532

# The synthetic servers and their token issuer: `--target demo`. No archive has this program.
FROM base AS demo
COPY --from=binaries /upstream-demo /usr/local/bin/
ENTRYPOINT ["upstream-demo"]

FROM base AS gateway
COPY --from=binaries /mcp-pep /usr/local/bin/
COPY --from=binaries /licenses /usr/share/doc/mcp-pep
ENV MCP_PEP_CONFIG=/etc/mcp-pep/gateway.yaml
EXPOSE 8080 9090
ENTRYPOINT ["mcp-pep"]
CMD ["run"]
