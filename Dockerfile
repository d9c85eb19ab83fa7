ARG BUILD_IMAGE=rust:1.95-trixie
# Not scratch: fdbcli and libfdb_c, which init containers supply, need glibc, liblzma and zlib.
ARG RUNTIME_IMAGE=debian:trixie-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
# Cargo goes by modification times, so without the touch an older checkout gets the cached binary.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    touch src/lib.rs src/main.rs && \
    cargo build --release --locked --bin hallsync && cp target/release/hallsync /hallsync

FROM ${RUNTIME_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /hallsync /usr/local/bin/hallsync
# The user of FoundationDB's own images, so that the monitor can read a server's cluster file.
USER 4059:4059
ENTRYPOINT ["/usr/local/bin/hallsync"]
