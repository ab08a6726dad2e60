# Temporal on PostgreSQL, its UI and one worker, on one machine; see docs/install.md. Nothing here checks who calls, so
# ports are published on loopback only.
name: tidegate

x-admin-tools: &admin-tools
  image: temporalio/admin-tools:1.31.2
  entrypoint: [/bin/sh, -euc]

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password temporal
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that first fills the volume answers on the socket and then stops.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]
      interval: 2s
      retries: 60

  # Each of the three steps leaves alone what is there already.
  schema:
    <<: *admin-tools
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: *password
    command:
      - |
        prepare() {
          export SQL_DATABASE="$$1"
          temporal-sql-tool create
          temporal-sql-tool setup-schema -v 0.0
          temporal-sql-tool update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        prepare temporal temporal
        prepare temporal_visibility visibility

  temporal:
    image: temporalio/server:1.31.2
    restart: unless-stopped
    depends_on:
      schema: {condition: service_completed_successfully}
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: &dynamic-config /etc/temporal/dynamic.yaml
    configs:
      - {source: dynamic, target: *dynamic-config}
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 2s
      retries: 60

  namespace:
    <<: *admin-tools
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
    # The server's port opens before it can serve.
    command:
      - |
        for _ in $$(seq 60); do
          temporal operator namespace describe --namespace "$$TEMPORAL_NAMESPACE" >/dev/null 2>&1 && exit
          temporal operator namespace create --namespace "$$TEMPORAL_NAMESPACE" --retention 720h || sleep 2
        done
        exit 1

  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on:
      namespace: {condition: service_completed_successfully}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]

  worker:
    build: .
    restart: unless-stopped
    depends_on:
      namespace: {condition: service_completed_successfully}
    # The kubeconfig keeps its owner and mode inside the container.
    user: ${WORKER_UID:-65532}
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s
    environment:
      KUBECONFIG: /etc/tidegate/kubeconfig
      TEMPORAL_ADDRESS: temporal:7233
      TIDEGATE_HEALTH_ADDRESS: ":8080"
      # These come from your shell, if it has them.
      TIDEGATE_CLUSTER_ARN:
      AWS_REGION:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
    volumes:
      - type: bind
        source: ./worker.kubeconfig
        target: /etc/tidegate/kubeconfig
        read_only: true
        bind: {create_host_path: false}
    ports: ["127.0.0.1:8080:8080"]

configs:
  # The server does not start without this file. The setting lets a worker use its search attributes as soon as it has
  # added them.
  dynamic:
    content: |
      system.forceSearchAttributesCacheRefreshOnRead:
        - value: true

volumes:
  postgres:
