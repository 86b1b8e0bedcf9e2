# echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env
# docker compose up --detach --wait
# docker compose exec api cat /data/token
name: jointpls

x-jointpls: &jointpls
  build: .
  init: true
  restart: unless-stopped
  volumes:
    - files:/data
  environment:
    JOINTPLS_DATABASE_URL: postgresql://jointpls@postgres/jointpls
    # Outside the URL, so that it may hold any character.
    PGPASSWORD: ${POSTGRES_PASSWORD:?put a password of your own in .env}
    JOINTPLS_BROKER_URL: redis://redis
    JOINTPLS_TOKEN: ${JOINTPLS_TOKEN:-}
    JOINTPLS_LEASE_SECONDS: ${JOINTPLS_LEASE_SECONDS:-}
    JOINTPLS_MAX_UPLOAD_BYTES: ${JOINTPLS_MAX_UPLOAD_BYTES:-}
    JOINTPLS_WORKERS: ${JOINTPLS_WORKERS:-}

services:
  api:
    <<: *jointpls
    # Migrates the database first.
    command: [serve, --workers, "0"]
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
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/readyz", timeout=8)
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
          from app.services.status import check_ready
          from app.settings import Settings
          from app.store.backend import Backend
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
