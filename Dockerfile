# armdyno for macOS and Windows, in the architecture of the machine that builds it. See docs/macos-windows.md.
FROM debian:12 AS build
WORKDIR /armdyno
COPY scripts scripts
RUN scripts/setup && scripts/fetch-sources
COPY . .
# Lower this if the compiler runs out of memory: --build-arg CMAKE_BUILD_PARALLEL_LEVEL=2
ARG CMAKE_BUILD_PARALLEL_LEVEL=4
RUN make package

FROM debian:12-slim
COPY --from=build /armdyno/build/armdyno_*.deb /tmp/
RUN apt-get update && apt-get install --yes --no-install-recommends /tmp/armdyno_*.deb adb \
    && rm -rf /tmp/armdyno_*.deb /var/lib/apt/lists/*
# Docker Desktop passes no USB device in, so phones are reached through the host's adb server.
ENV ADB_SERVER_SOCKET=tcp:host.docker.internal:5037
WORKDIR /work
ENTRYPOINT ["armdyno"]
