# Build from the repository's root: docker build -f deploy/Dockerfile -t holdwire .
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/holdwire && /opt/holdwire/bin/pip install --no-cache-dir ".[fleet,postgres]"

FROM python:3.13-slim
RUN useradd --uid 10001 --home-dir /var/lib/holdwire --no-create-home holdwire \
    && install -d -o holdwire -g holdwire -m 0700 /var/lib/holdwire
COPY --from=build /opt/holdwire /opt/holdwire
ENV PATH=/opt/holdwire/bin:$PATH HOLDWIRE_HOME=/var/lib/holdwire
USER 10001
VOLUME /var/lib/holdwire
EXPOSE 8787
HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8787); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["holdwire"]
# With --json no sign-in link reaches the container's log.
CMD ["serve", "--host", "0.0.0.0", "--json"]
