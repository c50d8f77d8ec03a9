# One image for the command, the daemon, the server and the agent; see docs/start/install.md.
#
#   docker build -t ingot --build-arg VERSION="$(scripts/version)" .

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
ARG VERSION=dev
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -buildvcs=false \
    -ldflags "-s -w -X github.com/ingot-ci/ingot/internal/system/version.release=$VERSION" -o /out/ingot ./cmd/ingot && \
    CGO_ENABLED=0 GOARCH=$TARGETARCH sh scripts/notices >/out/NOTICES

FROM debian:13-slim
# curl is for health checks. A project that is mounted at /src belongs to another user, which git would refuse.
RUN apt-get update && \
    apt-get install -y --no-install-recommends ca-certificates curl git openssh-client runc tini uidmap && \
    rm -rf /var/lib/apt/lists/* && \
    useradd --uid 1000 --home-dir /var/lib/ingot --no-create-home ingot && \
    install -d -o ingot -g ingot -m 700 /var/lib/ingot && \
    git config --system safe.directory /src
COPY --chmod=755 packaging/entrypoint /usr/local/bin/ingot-entrypoint
COPY --from=build /out/ingot /usr/local/bin/ingot
COPY --from=build /out/NOTICES /usr/share/doc/ingot/NOTICES

ENV INGOT_HOME=/var/lib/ingot
# A container's own filesystem cannot hold the overlays of steps.
VOLUME /var/lib/ingot
WORKDIR /src
ENTRYPOINT ["ingot-entrypoint"]
