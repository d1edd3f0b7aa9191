# Three nodes on this machine. docs/deploy.md has the details.
#
#   docker compose up --detach --wait
#   redis-cli --pass "$(docker compose exec flotilla-1 flotilla secret /secrets/password)"

x-container: &container
  image: flotilla:local
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *container
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 30s
  # The data may take about 70% of this.
  mem_limit: ${FLOTILLA_MEMORY:-1g}
  depends_on:
    secrets: {condition: service_completed_successfully}
  environment:
    FLOTILLA_JOIN: flotilla-1,flotilla-2,flotilla-3
    FLOTILLA_EXPECT: 3
    FLOTILLA_PASSWORD_FILE: /secrets/password
    FLOTILLA_CLUSTER_SECRET_FILE: /secrets/cluster-secret

services:
  # Makes this installation's own password and cluster secret, once.
  secrets:
    <<: *container
    build: .
    pull_policy: build
    command: [secret, --quiet, /secrets/password, /secrets/cluster-secret]
    network_mode: none
    healthcheck: {disable: true}
    volumes: ["secrets:/secrets"]

  flotilla-1:
    <<: *node
    hostname: flotilla-1
    ports: ["127.0.0.1:${FLOTILLA_PORT_1:-6379}:6379", "127.0.0.1:${FLOTILLA_PORT_HTTP:-9121}:9121"]
    volumes: ["data-1:/data", "secrets:/secrets:ro"]

  flotilla-2:
    <<: *node
    hostname: flotilla-2
    ports: ["127.0.0.1:${FLOTILLA_PORT_2:-6380}:6379"]
    volumes: ["data-2:/data", "secrets:/secrets:ro"]

  flotilla-3:
    <<: *node
    hostname: flotilla-3
    ports: ["127.0.0.1:${FLOTILLA_PORT_3:-6381}:6379"]
    volumes: ["data-3:/data", "secrets:/secrets:ro"]

volumes:
  secrets:
  data-1:
  data-2:
  data-3:
