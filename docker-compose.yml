# A farm on one host, which other machines may join. See docs/farm.md.
# It has no default secret. Make them once, in `.env`:
#
#   (umask 077; for name in STAPES_TOKEN STAPES_WORKER_TOKEN STAPES_AGENT_TOKEN \
#       POSTGRES_PASSWORD REDIS_PASSWORD; do echo "$name=$(openssl rand -hex 24)"; done >> .env)

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  cap_drop: [ALL]
  logging:
    driver: json-file
    options: { max-size: 20m, max-file: "5" }

x-member: &member
  <<: *service
  init: true
  stop_grace_period: 30s
  depends_on:
    controller: { condition: service_healthy }
  healthcheck: # the controller has answered it within two minutes
    test: [CMD-SHELL, "find /data/last-contact -mmin -2 | grep -q ."]
    interval: 15s
    start_period: 60s

x-broker: &broker
  STAPES_BROKER_URL: redis://:${REDIS_PASSWORD:?see the top of docker-compose.yml}@redis:6379/0

x-member-environment: &member-environment
  STAPES_URL: http://controller:8000
  STAPES_LOG_FORMAT: json
  STAPES_CACHE_LIMIT_GB: ${STAPES_CACHE_LIMIT_GB:-20}

x-worker-environment: &worker-environment
  <<: [*member-environment, *broker]
  STAPES_TOKEN: ${STAPES_WORKER_TOKEN:?see the top of docker-compose.yml}

x-agent-environment: &agent-environment
  <<: *member-environment
  STAPES_TOKEN: ${STAPES_AGENT_TOKEN:?see the top of docker-compose.yml}

x-tflm-environment: &tflm-environment # paths within /tflm, where TFLM_FOLDER is mounted
  STAPES_TFLM_LIBRARY: ${TFLM_LIBRARY:-}
  STAPES_TFLM_INCLUDE: ${TFLM_INCLUDE:-}

services:
  controller:
    <<: *service
    build:
      context: .
      target: stapes
      args: { ARM_TOOLCHAIN: "${TFLM_FOLDER:-}" } # it builds the exports
    init: true
    stop_grace_period: 30s
    command: [stapes, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: [*broker, *tflm-environment]
      STAPES_DATABASE_URL: postgresql://stapes:${POSTGRES_PASSWORD:?see the top of docker-compose.yml}@postgres:5432/stapes
      STAPES_TOKEN: ${STAPES_TOKEN:?see the top of docker-compose.yml}
      STAPES_WORKER_TOKEN: ${STAPES_WORKER_TOKEN:?see the top of docker-compose.yml}
      STAPES_AGENT_TOKEN: ${STAPES_AGENT_TOKEN:?see the top of docker-compose.yml}
      STAPES_LOG_FORMAT: json
    ports: ["${FARM_ADDRESS:-127.0.0.1}:8000:8000"]
    networks: [default, database]
    volumes: ["controller:/data", "${TFLM_FOLDER:-no-tflm}:/tflm:ro"]
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/healthz', trust_env=False).raise_for_status()"]
      interval: 10s
      start_period: 60s

  postgres:
    <<: *service
    image: postgres:15-bookworm
    user: postgres
    shm_size: 256mb # parallel queries can outgrow Docker's 64 MB, which reads as a full disk
    environment:
      POSTGRES_USER: stapes
      POSTGRES_DB: stapes
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see the top of docker-compose.yml}
    networks: [database]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: # over TCP, which is closed while the image first sets the database up
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, stapes]
      interval: 5s
      start_period: 60s

  redis: # holds nothing worth keeping, so it saves nothing
    <<: *service
    image: redis:7-bookworm
    user: redis
    command: [
      redis-server, --bind, 0.0.0.0, --port, "6379", --save, "", --maxmemory, 64mb,
      # Workers know this password, so it can't configure or stop the server.
      --user, default, "on", ">${REDIS_PASSWORD:?see the top of docker-compose.yml}",
      "~*", "&*", +@all, -@admin,
    ]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?see the top of docker-compose.yml}
    ports: ["${FARM_ADDRESS:-127.0.0.1}:6379:6379"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s

  worker:
    <<: *member
    build: { context: ., target: stapes }
    command: [stapes, worker]
    environment: *worker-environment
    volumes: ["worker:/data"]

  agent:
    <<: *member
    build: { context: ., target: agent }
    command: [device-agent, --emulate, "${EMULATED_BOARDS:-2}"]
    environment: *agent-environment
    volumes: ["agent:/data"]

  gpu-worker:
    <<: *member
    profiles: [gpu]
    build: { context: ., target: gpu }
    command: [stapes, worker]
    environment:
      <<: *worker-environment
      STAPES_GPU: "1" # without a GPU it stops and says so
    volumes: ["gpu-worker:/data"]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

  board-agent:
    <<: *member
    profiles: [board]
    build: { context: ., target: agent }
    command: [device-agent, --port, "${BOARD_PORT:-/dev/ttyACM0}"]
    environment: *agent-environment
    # Not `devices`, which would lose a board that is plugged in again. Only USB serial ports and
    # raw USB, for the debug probe, can be opened.
    volumes: ["board-agent:/data", "/dev:/dev", "/run/udev:/run/udev:ro"]
    device_cgroup_rules: ["c 166:* rw", "c 188:* rw", "c 189:* rw"]
    group_add: ["${SERIAL_GROUP_ID:-20}", "${USB_GROUP_ID:-46}"]

  tflm-agent:
    <<: *member
    profiles: [tflm]
    build:
      context: .
      target: agent
      args: { ARM_TOOLCHAIN: "1" }
    command: [device-agent, --emulate, "${EMULATED_BOARDS:-2}"]
    environment:
      <<: [*agent-environment, *tflm-environment]
      STAPES_TFLM_LIBRARY: ${TFLM_LIBRARY:-/tflm/TFLM_LIBRARY-is-not-set}
    volumes: ["tflm-agent:/data", "${TFLM_FOLDER:-no-tflm}:/tflm:ro"]

networks:
  database: { internal: true } # workers and agents can't reach it

volumes:
  controller:
  postgres:
  worker:
  agent:
  gpu-worker:
  board-agent:
  tflm-agent:
  no-tflm:
