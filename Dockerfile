FROM --platform=$BUILDPLATFORM node:24.16.0-alpine AS build
# A scanner cannot see the packages in a bundle, so the SBOM takes them from this stage.
ARG BUILDKIT_SBOM_SCAN_STAGE=true
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY scripts/build.mjs scripts/
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts

# For crds.templates. The sums are those of Helm's release notes.
ARG TARGETARCH
ARG HELM_VERSION=4.2.0
ARG HELM_SHA256_amd64=97dbeb971be4ac4b27e3839976d9564c0fb35c6f3b1da89dd1e292d236af4096
ARG HELM_SHA256_arm64=1f8de130dfbd04de64978e7b852a7a547be1404956a366608276d2520b678670
RUN wget -q -O helm.tar.gz "https://get.helm.sh/helm-v${HELM_VERSION}-linux-${TARGETARCH}.tar.gz" \
    && echo "$(printenv "HELM_SHA256_${TARGETARCH}")  helm.tar.gz" | sha256sum -c - \
    && tar -xzf helm.tar.gz --strip-components=1 "linux-${TARGETARCH}/helm"

# For spec.postRenderers. The sums are those of the release archives.
ARG KUSTOMIZE_VERSION=5.8.1
ARG KUSTOMIZE_SHA256_amd64=029a7f0f4e1932c52a0476cf02a0fd855c0bb85694b82c338fc648dcb53a819d
ARG KUSTOMIZE_SHA256_arm64=0953ea3e476f66d6ddfcd911d750f5167b9365aa9491b2326398e289fef2c142
RUN wget -q -O kustomize.tar.gz \
    "https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize/v${KUSTOMIZE_VERSION}/kustomize_v${KUSTOMIZE_VERSION}_linux_${TARGETARCH}.tar.gz" \
    && echo "$(printenv "KUSTOMIZE_SHA256_${TARGETARCH}")  kustomize.tar.gz" | sha256sum -c - \
    && tar -xzf kustomize.tar.gz kustomize

FROM node:24.16.0-alpine AS node

# Node without npm. The program is one bundle, and writes only to /tmp.
FROM alpine:3.23
RUN apk add --no-cache libstdc++
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=build /build/helm /build/kustomize /usr/local/bin/
COPY --from=build /build/package.json /app/
COPY --from=build /build/dist /app/dist
USER 65534:65534
ENTRYPOINT ["node", "/app/dist/flux-crds.js"]
CMD ["run"]
