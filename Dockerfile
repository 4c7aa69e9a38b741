FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin freshet

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 999 --create-home --home-dir /var/lib/freshet freshet
COPY --from=build /source/target/release/freshet /usr/local/bin/
USER freshet
WORKDIR /var/lib/freshet
VOLUME /var/lib/freshet
# These addresses need FRESHET_PASSWORD, and their clients need TLS unless FRESHET_PLAIN_TEXT is true.
ENV FRESHET_DATA=/var/lib/freshet/data FRESHET_LISTEN=0.0.0.0:6543 FRESHET_HTTP=0.0.0.0:6544
EXPOSE 6543 6544
ENTRYPOINT ["freshet"]
