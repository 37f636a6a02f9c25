# docker build -t keystrap .                       the binary alone
# docker build -t keystrap:helm --target helm .    with Helm, for `release` components
ARG RUST_IMAGE=rust:1.95-bookworm

FROM ${RUST_IMAGE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends musl-tools
WORKDIR /src
COPY . .
RUN cp "$(scripts/build-static)" /keystrap

FROM ${RUST_IMAGE} AS fetch-helm
ARG HELM_VERSION=v4.2.0
ARG TARGETARCH
WORKDIR /fetch
RUN archive="helm-${HELM_VERSION}-linux-${TARGETARCH}.tar.gz" \
 && curl -fsSL -O "https://get.helm.sh/${archive}" -O "https://get.helm.sh/${archive}.sha256sum" \
 && sha256sum --check "${archive}.sha256sum" \
 && tar -xzf "${archive}" --strip-components=1 \
 && mkdir -p root/tmp root/usr/local/bin root/etc/ssl/certs \
 && chmod 1777 root/tmp \
 && cp helm root/usr/local/bin/ \
 && cp /etc/ssl/certs/ca-certificates.crt root/etc/ssl/certs/

FROM scratch AS base
COPY --from=build /keystrap /usr/local/bin/keystrap
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/keystrap"]

FROM base AS helm
COPY --from=fetch-helm /fetch/root/ /
# Helm keeps its cache below HOME.
ENV HOME=/tmp

# The last stage is the default target.
FROM base AS keystrap
