# Two servers on PostgreSQL, behind a proxy that ends TLS. docs/deployment.md explains it.
name: crux

services:
  database:
    image: pgvector/pgvector:0.8.1-pg18
    command: [postgres, -c, shared_buffers=512MB, -c, maintenance_work_mem=1GB]
    shm_size: 2gb # a parallel build of a graph takes its memory from here
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a new secret}
      CRUX_DATABASE_PASSWORD: ${CRUX_DATABASE_PASSWORD:?set it to a new secret}
    volumes:
      - database:/var/lib/postgresql
      - ./setup.sql:/docker-entrypoint-initdb.d/setup.sql:ro
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, crux]
      interval: 2s
      retries: 30
    restart: unless-stopped

  crux:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command:
      - serve
      - postgresql://crux@database/crux
      - --host=0.0.0.0
      - --allow-host=${CRUX_DOMAIN:-localhost}
    environment:
      PGPASSWORD: ${CRUX_DATABASE_PASSWORD}
      CRUX_ADMIN_KEY: ${CRUX_ADMIN_KEY:?set it to a new secret}
    deploy:
      replicas: 2
    depends_on:
      database:
        condition: service_healthy
    stop_grace_period: 30s
    restart: unless-stopped

  proxy:
    image: caddy:2
    environment:
      CRUX_DOMAIN: ${CRUX_DOMAIN:-localhost}
    ports: ["80:80", "443:443"]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data
    depends_on: [crux]
    restart: unless-stopped

volumes:
  database:
  certificates:
