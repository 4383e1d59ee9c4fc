# The example shop: Kafka, Postgres, ingest, a service for each team, the reconciler and the console.
#
#   docker compose up --build --wait --scale billing=3
#   docker compose exec ingest hookonce send stripe /etc/hookonce/events/charge.json --times 3
#   docker compose exec billing hookonce status --consumer billing --wait
#
# The console is at http://127.0.0.1:8081, and its token is "example". This adds a collector, Prometheus, and Grafana
# at http://127.0.0.1:3000:
#
#   OTLP_ENDPOINT=http://collector:4318 docker compose --profile observe up --build --wait
#
# Each service gets only its own secrets. One broker and these passwords are for trying things out.
name: hookonce

x-environment: &environment
  HOOKONCE_CONFIG: /etc/hookonce/kafka.toml
  HOOKONCE_OPS_LISTEN: 0.0.0.0:9090
  KAFKA_BROKERS: kafka:29092
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTLP_ENDPOINT:-}
  # Prometheus scrapes them.
  OTEL_METRICS_EXPORTER: none

x-hookonce: &hookonce
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 15s
  volumes:
    - ./examples/shop:/etc/hookonce:ro
  healthcheck:
    test: ["CMD", "curl", "--fail", "--silent", "http://127.0.0.1:9090/readyz"]
    interval: 3s
    start_period: 60s
  depends_on:
    kafka: { condition: service_healthy }
    postgres: { condition: service_healthy }

services:
  ingest:
    <<: *hookonce
    command: ["ingest"]
    environment:
      <<: *environment
      INGEST_LISTEN: 0.0.0.0:8080
      STRIPE_WEBHOOK_SECRET: ${STRIPE_WEBHOOK_SECRET:-whsec_example}
      SHOP_SECRET: ${SHOP_SECRET:-example}
    ports:
      - 127.0.0.1:8080:8080
    depends_on:
      kafka: { condition: service_healthy }

  billing:
    <<: *hookonce
    command: ["consume", "billing"]
    environment:
      <<: *environment
      BILLING_DATABASE_URL: postgres://postgres:example@postgres/billing

  loyalty:
    <<: *hookonce
    command: ["consume", "loyalty"]
    environment:
      <<: *environment
      LOYALTY_DATABASE_URL: postgres://postgres:example@postgres/loyalty

  warehouse:
    <<: *hookonce
    command: ["consume", "warehouse"]
    environment:
      <<: *environment
      WAREHOUSE_DATABASE_URL: postgres://postgres:example@postgres/warehouse

  # It idles until a source has an api.
  reconciler:
    <<: *hookonce
    command: ["reconcile"]
    environment:
      <<: *environment
      DATABASE_URL: postgres://postgres:example@postgres/postgres
      STRIPE_API_KEY: ${STRIPE_API_KEY:-}

  console:
    <<: *hookonce
    command: ["console"]
    environment:
      <<: *environment
      CONSOLE_LISTEN: 0.0.0.0:8081
      CONSOLE_TOKEN: ${CONSOLE_TOKEN:-example}
      ALERTS_URL: ${ALERTS_URL:-}
      DATABASE_URL: postgres://postgres:example@postgres/postgres
      BILLING_DATABASE_URL: postgres://postgres:example@postgres/billing
      LOYALTY_DATABASE_URL: postgres://postgres:example@postgres/loyalty
      WAREHOUSE_DATABASE_URL: postgres://postgres:example@postgres/warehouse
    ports:
      - 127.0.0.1:8081:8081

  kafka:
    image: apache/kafka:4.3.2
    restart: unless-stopped
    # Setting one of these discards all of the image's defaults.
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INNER://:29092,OUTER://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INNER://kafka:29092,OUTER://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INNER:PLAINTEXT,OUTER:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INNER
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: ["CMD", "/opt/kafka/bin/kafka-topics.sh", "--bootstrap-server", "kafka:29092", "--list"]
      interval: 10s
      timeout: 20s
      start_period: 90s

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: example
    # Not 5432, which a Postgres of your own may have.
    ports:
      - 127.0.0.1:54320:5432
    volumes:
      - postgres:/var/lib/postgresql
      - ./examples/shop/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      # By TCP, since the socket already answers while the databases are being made.
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "postgres"]
      interval: 2s
      start_period: 60s

  collector:
    image: otel/opentelemetry-collector:0.135.0
    profiles: [observe]
    volumes:
      - ./deploy/collector.yml:/etc/otelcol/config.yaml:ro

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [observe]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [observe]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/hookonce.json
    volumes:
      - ./deploy/grafana:/etc/grafana/provisioning:ro
    ports:
      - 127.0.0.1:3000:3000

volumes:
  kafka:
  postgres:
