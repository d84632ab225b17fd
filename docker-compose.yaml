# sluice on the network of the "MLOps for MLE" tutorial, in place of its Python
# subscriber. docs/compose.md has the settings and the profiles.
name: sluice

x-sluice: &sluice
  build: .
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  data-subscriber:
    <<: *sluice
    container_name: data-subscriber
    env_file:
      - path: .env
        required: false
    environment:
      SLUICE_PIPELINE: /pipeline/${PIPELINE_FILE:-pipeline.sql}
      SLUICE_BROKERS: ${SLUICE_BROKERS:-broker:29092}
      DATABASE_URL: ${DATABASE_URL:-postgres://targetuser:targetpassword@target-postgres-server:5432/targetdatabase}
      # These two stay empty if set so, which leaves the choice to the pipeline.
      SLUICE_GROUP: ${SLUICE_GROUP-iris-data-consumer-group}
      MODEL_URI: ${MODEL_URI-http://api-with-model:8000/predict}
    volumes:
      - type: bind
        source: ${PIPELINE_DIR:-./local/examples/iris}
        target: /pipeline
        read_only: true
    ports:
      - 127.0.0.1:${METRICS_PORT:-9464}:9464
    stop_grace_period: 45s

  # The standalone profile answers to the tutorial's host names, so the
  # subscriber needs no other settings. Do not run it beside the tutorial's stack.
  broker:
    profiles: [standalone]
    image: apache/kafka:4.1.2
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: NETWORK://:29092,HOST://:9092,CONTROLLER://localhost:29093
      KAFKA_ADVERTISED_LISTENERS: NETWORK://broker:29092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: NETWORK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: NETWORK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:29093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    ports:
      - 127.0.0.1:9092:9092

  target-postgres-server:
    profiles: [standalone]
    image: postgres:14
    restart: unless-stopped
    environment:
      POSTGRES_USER: targetuser
      POSTGRES_PASSWORD: targetpassword
      POSTGRES_DB: targetdatabase
    volumes:
      - postgres:/var/lib/postgresql/data
    ports:
      - 127.0.0.1:5433:5432
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=targetuser, --dbname=targetdatabase]
      interval: 5s

  feed:
    <<: *sluice
    profiles: [standalone]
    command: [demo, --feed=broker:29092, --serve-model=:8000]
    tmpfs: [/tmp]
    healthcheck:
      disable: true # the image's check is for `sluice run`
    networks:
      default:
        aliases: [api-with-model]

  grafana:
    profiles: [dashboard]
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/sluice.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GRAFANA_DB_HOST: ${GRAFANA_DB_HOST:-target-postgres-server:5432}
      GRAFANA_DB_NAME: ${GRAFANA_DB_NAME:-targetdatabase}
      GRAFANA_DB_USER: ${GRAFANA_DB_USER:-targetuser}
      GRAFANA_DB_PASSWORD: ${GRAFANA_DB_PASSWORD:-targetpassword}
      GRAFANA_DB_SSLMODE: ${GRAFANA_DB_SSLMODE:-disable}
    volumes:
      - ./infra/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./infra/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000}:3000

networks:
  default:
    name: mlops-network
    external: true

volumes:
  kafka:
  postgres:
