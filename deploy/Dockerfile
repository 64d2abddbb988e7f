# From the repository's root: docker build -f deploy/Dockerfile -t laas .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package laas-workbench --bin laas

FROM debian:bookworm-slim
# The system's roots, for a database or a verifier that a public authority has certified.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/laas /usr/local/bin/
USER 10001:10001
EXPOSE 8750
ENTRYPOINT ["laas"]
CMD ["--help"]
