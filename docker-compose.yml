# echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env
# docker compose up --detach --wait --scale worker=4
# docker compose exec api cat /data/token
name: jointpls

x-environment: &environment
  JOINTPLS_DATABASE_URL: postgresql://jointpls@postgres/jointpls
  # Outside the URL, so that it may hold any character.
  PGPASSWORD: ${POSTGRES_PASSWORD:?put a password of your own in .env}
  JOINTPLS_BROKER_URL: redis://redis
  JOINTPLS_LOG_FORMAT: ${JOINTPLS_LOG_FORMAT:-json}
  # One to a container, so that --scale gives the number of workers.
  JOINTPLS_WORKERS: ${JOINTPLS_WORKERS:-1}
  # These are passed on from .env or the shell, if they are set there.
  JOINTPLS_STORAGE_URL:
  JOINTPLS_CACHE_BYTES:
  JOINTPLS_LEASE_SECONDS:
  JOINTPLS_TASK_SECONDS:
  JOINTPLS_WORKER_MEMORY_BYTES:
  JOINTPLS_RETENTION_DAYS:
  JOINTPLS_MAX_UPLOAD_BYTES:
  JOINTPLS_MAX_UNFINISHED_JOBS:
  JOINTPLS_MAX_STORED_BYTES:
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_REGION:
  AWS_ENDPOINT_URL:

x-jointpls: &jointpls
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  volumes:
    - files:/data
  environment: *environment
  logging:
    driver: local  # Unlike the default, it rotates.

services:
  api:
    <<: *jointpls
    # Migrates the database first.
    command: [serve, --workers, "0"]
    environment:
      <<: *environment
      JOINTPLS_TOKEN:
      JOINTPLS_METRICS_TOKEN:
      # A proxy on the host arrives from Docker's gateway. The port is published on loopback only.
      FORWARDED_ALLOW_IPS: "*"
    ports:
      - 127.0.0.1:${JOINTPLS_PORT:-8000}:8000
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      test:
        - CMD
        - python
        - -c
        # Not urllib, which would ask the HTTP_PROXY that Docker passes to every container.
        - |
          from http.client import HTTPConnection
          api = HTTPConnection("127.0.0.1:8000", timeout=8)
          api.request("GET", "/readyz")
          raise SystemExit(api.getresponse().status != 200)
      interval: 10s
      timeout: 10s
      start_period: 30s

  worker:
    <<: *jointpls
    command: [worker]
    depends_on:
      api: { condition: service_healthy }
    # What /readyz checks, seen from this container. If its workers cannot run, it exits.
    healthcheck:
      test:
        - CMD
        - python
        - -Pc
        - |
          from jointpls_app.services.status import check_ready
          from jointpls_app.settings import Settings
          from jointpls_app.store.backend import Backend
          check_ready(Backend(Settings()))
      interval: 60s
      timeout: 20s
      start_period: 30s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: jointpls
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a password of your own in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: during its first start, Postgres briefly answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, jointpls]
      interval: 5s
      retries: 12

  # It holds nothing that the database cannot send again, so it needs no volume.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  files:
  database:
