# A fleet on one machine: `docker compose up -d`, then `docker compose exec web podbay sign-in-link`.
# Settings go in a file .env beside this one. docs/reference/settings.md describes them.
# This file keeps to what docker-compose 1.29 understands.

x-service: &service
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "3"}

x-often: &often
  interval: 5s
  timeout: 10s
  retries: 5
  start_period: 10m

x-heartbeat: &heartbeat
  <<: *often
  test: [CMD, healthy]
  interval: 15s

x-podbay: &podbay
  <<: *service
  image: ${PODBAY_IMAGE:-localhost/podbay:latest}

# A name with no value is passed on from .env or the shell, if it is set there.
x-common-settings: &common-settings
  PODBAY_DEFAULT_IMAGE:
  PODBAY_LOG_FORMAT:
  # These three are reached over Compose's own networks, within this machine.
  PODBAY_PLAINTEXT_HOSTS: proxy web postgres redis ${PODBAY_PLAINTEXT_HOSTS:-}
  PODBAY_CONDA_CHANNEL:
  HTTPS_PROXY:
  NO_PROXY:

x-control-settings: &control-settings
  <<: *common-settings
  PODBAY_ALLOWED_HOSTS: web proxy ${PODBAY_ALLOWED_HOSTS:-}
  PODBAY_PROXY_COUNT: ${PODBAY_PROXY_COUNT:-1}
  PODBAY_DOCTOR_WEB: http://proxy:8000
  PODBAY_DOCTOR_GATEWAY: http://proxy:8001
  PODBAY_CONSOLE_URL:
  PODBAY_GATEWAY_URL:
  PODBAY_WORKSPACE_DOMAIN:
  PODBAY_JUMP_HOST: ${PODBAY_JUMP_HOST:-127.0.0.1:8002}
  PODBAY_GRPC_ADDRESS: ${PODBAY_GRPC_ADDRESS:-127.0.0.1:8003}
  PODBAY_MAX_CONNECTIONS_PER_USER:
  PODBAY_MAX_CHANGES_PER_DAY:
  PODBAY_SIGNUP:
  PODBAY_EMAIL_URL:
  PODBAY_EMAIL_FROM:
  PODBAY_METRICS_TOKEN:
  PODBAY_OIDC_ISSUER:
  PODBAY_OIDC_CLIENT_ID:
  PODBAY_OIDC_CLIENT_SECRET:
  PODBAY_OIDC_NAME:
  PODBAY_DEFAULT_MACHINE_TYPE:
  PODBAY_START_LIMIT_SECONDS:
  PODBAY_MAX_SESSION_SECONDS:
  PODBAY_IDLE_LIMIT_SECONDS:
  PODBAY_CLAIM_LIMIT_SECONDS:
  PODBAY_DEPLOYMENT_LEASE_SECONDS:
  PODBAY_RESERVATION_CLAIM_SECONDS:
  PODBAY_RESERVATION_WARM_SECONDS:
  PODBAY_HOST_SILENCE_SECONDS:
  PODBAY_SYNC_SECONDS:
  PODBAY_TRASH_DAYS:
  PODBAY_RETENTION_DAYS:
  PODBAY_MAX_REPOSITORY_GIB:
  PODBAY_MAX_DOWNLOAD_GIB:
  PODBAY_MAX_OPEN_WITHOUT_IPUS:
  PODBAY_ALLOWED_IMAGES:
  PODBAY_UNISOLATED_SESSIONS:
  PODBAY_JOB_LIMIT_SECONDS:
  PODBAY_JOB_BACKOFF_SECONDS:
  PODBAY_QUOTA_IPUS:
  PODBAY_QUOTA_IPU_HOURS:
  PODBAY_QUOTA_WORKSPACES:
  PODBAY_QUOTA_DISK_GIB:

x-host-settings: &host-settings
  <<: *common-settings
  PODBAY_URL: http://web:8000
  PODBAY_RUNTIME: docker
  PODBAY_HOST_ADDRESS: ${PODBAY_HOST_ADDRESS:-172.17.0.1}
  # One storage pool, so that a workspace can start on either host.
  PODBAY_HOST_STORAGE_DIR: ${PODBAY_COMPOSE_DIR:-/var/lib/podbay-compose}/storage
  PODBAY_CACHE_DIR: ${PODBAY_CACHE_DIR:-/var/cache/podbay}
  # Folders below PODBAY_COMPOSE_DIR, where the agents can see them.
  PODBAY_HOST_DATASETS_DIR:
  PODBAY_HOST_EXECUTABLES_DIR:
  PODBAY_HOST_WARM_SANDBOXES:
  PODBAY_HOST_DISK_GRACE_SECONDS:
  PODBAY_HOST_FREE_FLOOR_GIB:
  PODBAY_SANDBOX_ALLOW:
  PODBAY_SANDBOX_CREDENTIALS:
  PODBAY_SANDBOX_TOTAL_MEMORY_GIB:
  PODBAY_SANDBOX_TOTAL_PROCESSES:
  PODBAY_SANDBOX_UID:
  PODBAY_DEBIAN_MIRROR:
  HTTP_PROXY:
  PIP_INDEX_URL:
  PIP_EXTRA_INDEX_URL:
  PIP_TRUSTED_HOST:
  HF_ENDPOINT:

# The engine resolves a sandbox's mounts, so an agent must see these folders where the engine does.
x-host-folders:
  - &engine /var/run/docker.sock:/var/run/docker.sock
  - &hosts-folder ${PODBAY_COMPOSE_DIR:-/var/lib/podbay-compose}:${PODBAY_COMPOSE_DIR:-/var/lib/podbay-compose}
  - &cache-folder ${PODBAY_CACHE_DIR:-/var/cache/podbay}:${PODBAY_CACHE_DIR:-/var/cache/podbay}

x-control: &control
  <<: *podbay
  init: true
  cap_drop: [ALL]
  environment: *control-settings
  networks: [default, database]
  volumes:
    - data:/var/lib/podbay
    - control-secrets:/run/podbay:ro
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-host: &host
  <<: *podbay
  user: root
  # Only to hand a workspace's folders to a warm sandbox. Without all three, a helper container does that.
  pid: host
  cap_add: [SYS_ADMIN, SYS_PTRACE]
  security_opt: [apparmor=unconfined]
  depends_on:
    migrate: {condition: service_completed_successfully}
  healthcheck: *heartbeat

services:
  secrets:
    <<: *podbay
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${PODBAY_BASE_IMAGE:-python:3.12-slim-bookworm}
        PIP_INDEX_URL:
    restart: "no"
    user: root
    network_mode: none
    entrypoint: [/opt/venv/bin/python, /opt/deploy/make_secrets.py]
    volumes:
      - data:/var/lib/podbay
      - control-secrets:/secrets/control
      - postgres-secrets:/secrets/postgres
      - redis-secrets:/secrets/redis
      - pod16-secrets:/secrets/pod16
      - pod4-secrets:/secrets/pod4

  postgres:
    <<: *service
    image: ${PODBAY_POSTGRES_IMAGE:-postgres:17-bookworm}
    environment:
      POSTGRES_USER: podbay
      POSTGRES_DB: podbay
      POSTGRES_PASSWORD_FILE: /secrets/password
    networks: [database]
    volumes:
      - postgres:/var/lib/postgresql/data
      - postgres-secrets:/secrets:ro
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      # Over TCP: the server that sets up a new database listens on a socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=podbay]

  redis:
    <<: *service
    image: ${PODBAY_REDIS_IMAGE:-redis:7.2-bookworm}
    command: [redis-server, /secrets/redis.conf]
    volumes:
      - redis-secrets:/secrets:ro
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *often
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /secrets/password) redis-cli ping | grep -q PONG"]

  migrate:
    <<: *control
    restart: "no"
    command:
      - migrate
      - --add-host=pod16=/secrets/pod16/PODBAY_HOST_TOKEN
      - --add-host=pod4=/secrets/pod4/PODBAY_HOST_TOKEN
    volumes:
      - data:/var/lib/podbay
      - control-secrets:/run/podbay:ro
      - pod16-secrets:/secrets/pod16
      - pod4-secrets:/secrets/pod4
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *control
    command: [serve, web, --address=0.0.0.0]
    healthcheck:
      <<: *often
      test: [CMD, healthy, "8000"]

  gateway:
    <<: *control
    command: [serve, gateway, --address=0.0.0.0, --ssh-port=8002, --grpc-port=8003]
    environment:
      <<: *control-settings
      PODBAY_CACHE_DIR: /var/cache/podbay
    volumes:
      - data:/var/lib/podbay
      - control-secrets:/run/podbay:ro
      # The hosts' builds, for JupyterLab's static files.
      - ${PODBAY_CACHE_DIR:-/var/cache/podbay}:/var/cache/podbay:ro
    healthcheck:
      <<: *often
      test: [CMD, healthy, "8001"]

  worker:
    <<: *control
    command: [serve, worker]
    healthcheck: *heartbeat

  beat:
    <<: *control
    command: [serve, beat]
    healthcheck: *heartbeat

  proxy:
    <<: *service
    # No Debian release in the tag: HAProxy's images are rebuilt only on the newest.
    image: ${PODBAY_PROXY_IMAGE:-haproxy:3.0}
    command: [haproxy, -W, -db, -f, /etc/podbay/haproxy.cfg]
    ports:
      - ${PODBAY_BIND:-127.0.0.1}:${PODBAY_CONSOLE_PORT:-8000}:8000
      - ${PODBAY_BIND:-127.0.0.1}:${PODBAY_GATEWAY_PORT:-8001}:8001
      - ${PODBAY_JUMP_HOST_BIND:-127.0.0.1}:${PODBAY_JUMP_HOST_PORT:-8002}:8002
      - ${PODBAY_GRPC_BIND:-127.0.0.1}:${PODBAY_GRPC_PORT:-8003}:8003
    volumes:
      - ./deploy/haproxy.cfg:/etc/podbay/haproxy.cfg:ro
    depends_on:
      web: {condition: service_healthy}
      gateway: {condition: service_healthy}
    healthcheck:
      <<: *often
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8000 && : </dev/tcp/127.0.0.1/8001"]

  pod16:
    <<: *host
    command: [host, --ipus=16]
    environment:
      <<: *host-settings
      PODBAY_HOST_DIR: ${PODBAY_COMPOSE_DIR:-/var/lib/podbay-compose}/pod16
    volumes: [*engine, *hosts-folder, *cache-folder, "pod16-secrets:/run/podbay:ro"]

  pod4:
    <<: *host
    command: [host, --ipus=4]
    environment:
      <<: *host-settings
      PODBAY_HOST_DIR: ${PODBAY_COMPOSE_DIR:-/var/lib/podbay-compose}/pod4
    volumes: [*engine, *hosts-folder, *cache-folder, "pod4-secrets:/run/podbay:ro"]

  # For `docker compose run --rm tools backup` and `restore`: the database and the files, and no migration.
  tools:
    <<: *podbay
    profiles: [tools]
    restart: "no"
    user: root
    environment:
      <<: *control-settings
      PODBAY_HOST_STORAGE_DIR: ${PODBAY_COMPOSE_DIR:-/var/lib/podbay-compose}/storage
    networks: [database]
    working_dir: /backups
    volumes:
      - *hosts-folder
      - ${PODBAY_BACKUP_DIR:-/var/backups/podbay}:/backups
      - data:/var/lib/podbay
      - control-secrets:/run/podbay:ro
    depends_on:
      postgres: {condition: service_healthy}

networks:
  database:
    internal: true

volumes:
  data:
  postgres:
  control-secrets:
  postgres-secrets:
  redis-secrets:
  pod16-secrets:
  pod4-secrets:
