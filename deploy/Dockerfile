# From the repository's root: docker build -f deploy/Dockerfile --build-arg VERSION=1.2.3 -t patchbay .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
COPY proto proto
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -o /patchbay \
    -ldflags="-s -X github.com/patchbay/patchbay/internal/base/version.release=$VERSION" ./cmd/patchbay

# Node is for stdio servers that start with npx, git for workspaces' clones, and
# tini reaps what servers leave behind. Add what your other servers need on top.
FROM node:22-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git git-lfs tini \
 && rm -rf /var/lib/apt/lists/* \
 && install -d -o node -g node /var/lib/patchbay
COPY --from=build /patchbay /usr/local/bin/patchbay
USER 1000:1000
ENV PATCHBAY_HOME=/var/lib/patchbay
VOLUME /var/lib/patchbay
EXPOSE 7420
ENTRYPOINT ["tini", "--", "patchbay"]
CMD ["serve", "--listen", "0.0.0.0:7420"]
