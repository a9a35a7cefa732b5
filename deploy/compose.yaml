# The server, with its history in ClickHouse. The profile `replicas` adds PostgreSQL and more servers.
# See docs/operations.md.
name: holdwire

services:
  holdwire: &server
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve, --host, 0.0.0.0, --json, --allow-host, holdwire, --allow-host, "${SERVER_NAME:-localhost}"]
    env_file:
      - path: holdwire.env
        required: false
    environment:
      HOLDWIRE_CLICKHOUSE_URL: http://holdwire:${CLICKHOUSE_PASSWORD:?set it in deploy/.env}@clickhouse:8123/holdwire
      HOLDWIRE_DATABASE_URL: ${HOLDWIRE_KEY:+postgresql://holdwire:${POSTGRES_PASSWORD:-}@postgres/holdwire}
      HOLDWIRE_KEY: ${HOLDWIRE_KEY:-}
    ports:
      - 127.0.0.1:8787:8787
    networks: [default, store]
    volumes:
      - home:/var/lib/holdwire
    # Decisions do not need the store, so the server does not wait for it to be ready.
    depends_on: [clickhouse]
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped

  replica:
    <<: *server
    profiles: [replicas]
    scale: 2
    ports:
      - 127.0.0.1:8788-8799:8787
    # Each gets a home of its own, which holds nothing that the database lacks.
    volumes: [/var/lib/holdwire]

  postgres:
    image: postgres:15
    profiles: [replicas]
    environment:
      POSTGRES_USER: holdwire
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    networks: [store]
    volumes:
      - state:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, holdwire]
      interval: 2s
      retries: 30
    restart: unless-stopped

  clickhouse:
    image: clickhouse/clickhouse-server:26.11
    environment:
      CLICKHOUSE_DB: holdwire
      CLICKHOUSE_USER: holdwire
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set it in deploy/.env}
    networks: [store]
    volumes:
      - history:/var/lib/clickhouse
    ulimits:
      nofile: 262144
    restart: unless-stopped

networks:
  store:
    internal: true

volumes:
  home:
  history:
  state:
