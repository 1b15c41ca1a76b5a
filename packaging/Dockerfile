# From the root of a checkout: docker build -f packaging/Dockerfile -t nidplug .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY nidplug nidplug
COPY engines engines
COPY training training
COPY zeek_scripts zeek_scripts
RUN python -m venv /opt/nidplug && /opt/nidplug/bin/pip install --no-cache-dir .

FROM python:3.11-slim
COPY --from=build /opt/nidplug /opt/nidplug
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin nidplug \
    && install -d -o nidplug -g nidplug -m 0750 /var/log/nidplug \
    && install -d -o nidplug -g nidplug -m 0700 /var/cache/nidplug /run/nidplug
ENV PATH=/opt/nidplug/bin:$PATH XDG_CACHE_HOME=/var/cache/nidplug NUMBA_CACHE_DIR=/var/cache/nidplug/numba
USER 10001
# Fills the cache of compiled loops, and fails the build if the engine can't score.
RUN nidplug demo --engine cpu
VOLUME /var/log/nidplug /var/cache/nidplug /run/nidplug
ENTRYPOINT ["nidplug"]
CMD ["run", "--out", "/var/log/nidplug", "--offline-port", "0"]
