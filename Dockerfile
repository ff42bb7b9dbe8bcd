FROM rust:1.95.0-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --locked --release --package lakegate \
    && cp target/release/lakegate /usr/local/bin/

FROM debian:12.12-slim
# The certificates are for stores and catalogs, and curl is for health checks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/lakegate lakegate
COPY --from=build /usr/local/bin/lakegate /usr/local/bin/
COPY LICENSE /usr/share/doc/lakegate/
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /var/lib/lakegate
EXPOSE 5433 7001 9433
ENTRYPOINT ["lakegate"]
# This is a network address, so the file needs [users] and [tls].
CMD ["serve", "--config", "/etc/lakegate/lakegate.toml", "--listen", "0.0.0.0:5433", "--http-listen", "0.0.0.0:9433"]
