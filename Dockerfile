FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/flotilla ./cmd/flotilla
# A new Docker volume takes its owner from the folder that it covers.
RUN mkdir -p /out/folders/data /out/folders/secrets

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/flotilla /bin/
COPY --from=build --chown=65532:65532 /out/folders /
USER 65532:65532
ENV PATH=/bin \
    FLOTILLA_DATA_DIR=/data \
    TMPDIR=/data \
    FLOTILLA_LISTEN=:6379 \
    FLOTILLA_PEER_LISTEN=:7946 \
    FLOTILLA_HTTP_LISTEN=:9121
VOLUME /data
EXPOSE 6379 7946 7946/udp 9121
HEALTHCHECK --interval=5s --timeout=5s --start-period=5m CMD ["flotilla", "ready"]
ENTRYPOINT ["flotilla"]
CMD ["serve"]
