# armdyno for macOS and Windows, in the architecture of the machine that builds it. See docs/macos-windows.md.
FROM debian:12 AS build
WORKDIR /armdyno
COPY scripts scripts
RUN scripts/setup && scripts/fetch-sources
# Debian 12 has neither GCC 16 nor CMake 4.4. The wrappers point conda-forge's GCC at Debian's libraries.
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN set -e; triplet=$(uname -m)-linux-gnu; platform=$(uname -m | sed s/x86_//); \
    micromamba create -qy -p /opt/cmake -c conda-forge cmake=4.4; ln -s /opt/cmake/bin/cmake /usr/local/bin; \
    micromamba create -qy -p /opt/gcc -c conda-forge "gxx_impl_linux-$platform=16"; \
    for tool in gcc g++; do \
      printf '#!/bin/sh\nexec %s --sysroot=/ -B/usr/lib/%s -idirafter /usr/include/%s "$@"\n' \
        /opt/gcc/bin/*-linux-gnu-$tool "$triplet" "$triplet" >/usr/local/bin/$tool; \
      chmod +x /usr/local/bin/$tool; \
    done; \
    echo /opt/gcc/lib >/etc/ld.so.conf.d/00-gcc.conf; ldconfig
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
