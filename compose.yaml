services:
  memr3:
    build: .
    environment:
      MEMR3_DB: postgresql://memr3@postgres/memr3
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
      MEMR3_ALLOW_HOST: ${MEMR3_ALLOW_HOST:-memr3}
    ports: ["127.0.0.1:8033:8033"]
    volumes: ["models:/data"]
    depends_on:
      postgres: {condition: service_healthy}
    stop_grace_period: 75s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: memr3
      POSTGRES_DB: memr3
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "memr3"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  database:
  models:
