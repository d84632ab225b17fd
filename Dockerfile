FROM golang:1.26-bookworm AS build
WORKDIR /src

# Downloads come first, so that an edit of the code does not repeat them.
COPY go.mod go.sum ./
RUN go mod download
COPY local/stack local/stack
RUN go run -trimpath ./local/stack/fetch onnxruntime

COPY . .
RUN make install PREFIX=/out

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out /usr/local

ENV SLUICE_PIPELINE=/usr/local/share/sluice/examples/iris/pipeline.sql \
    SLUICE_LISTEN=:9464 \
    ORT_DISABLE_TELEMETRY=1
USER 65532:65532
EXPOSE 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["sluice", "health"]
ENTRYPOINT ["sluice"]
CMD ["run"]
