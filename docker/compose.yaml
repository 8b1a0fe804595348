# PostgreSQL, Prefect, MLflow and a worker for one project. docs/operations.md says how to run it.
name: truegauge

x-service: &service
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      EXTRA_PACKAGES: ${EXTRA_PACKAGES:-}
  init: true
  restart: unless-stopped

x-health: &health
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 3m

x-secrets:
  - &database-password ${POSTGRES_PASSWORD:?Choose a password for PostgreSQL}
  - &prefect-login admin:${PREFECT_PASSWORD:?Choose a password for Prefect}

x-prefect-client: &prefect-client
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_API_AUTH_STRING: *prefect-login

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: truegauge
      POSTGRES_PASSWORD: *database-password
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      # Over TCP, which the server does not offer until its databases are created.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=truegauge]

  prefect:
    <<: *service
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PGPASSWORD: *database-password
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://truegauge@postgres:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: *prefect-login
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_HOME: /data
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /data/ui
      # Held in memory, a run's slot would never be given back after a restart.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED: events,flow_runs
    ports: ["127.0.0.1:4200:4200"]
    volumes: [prefect:/data]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:4200/api/health')"]

  mlflow:
    <<: *service
    command: mlflow server --host 0.0.0.0 --port 5000 --workers 1 --artifacts-destination /data/artifacts
    environment:
      PGPASSWORD: *database-password
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://truegauge@postgres:5432/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:5000,127.0.0.1:5000
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    volumes: [mlflow:/data]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:5000/health')"]

  worker:
    <<: *service
    command: prefect worker start --pool truegauge --type process --install-policy never --with-healthcheck
    environment:
      <<: *prefect-client
      PREFECT_WORKER_WEBSERVER_HOST: 127.0.0.1
      PREFECT_WORKER_WEBSERVER_PORT: "8080"
      MLFLOW_TRACKING_URI: http://mlflow:5000
      TRUEGAUGE_MLFLOW_UI: http://127.0.0.1:5000
      PREFECT_UI_URL: http://127.0.0.1:4200
      # Its password is in the service file, which outranks a PGPASSWORD for the team's own database.
      STORE_URL: postgresql://truegauge@postgres:5432/truegauge?service=store
      PGSERVICEFILE: /data/pg_service.conf
      ALERT_URL: ${ALERT_URL:?Give an Apprise URL for alerts}
    configs: [{source: pg_service, target: /data/pg_service.conf}]
    env_file:
      - defaults.env
      # Any other variables that the project file or its sources read, each as it is written.
      - path: ${PROJECT_FOLDER:-../deployments/example}/secrets.env
        required: false
        format: raw
    volumes:
      - ${PROJECT_FOLDER:-../deployments/example}:/project
      - state:/project/.truegauge
    depends_on:
      prefect: {condition: service_healthy}
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/health')"]

  # Registers the deployments in the pool that the worker has created, and exits.
  deploy:
    <<: *service
    restart: on-failure
    command: prefect --no-prompt deploy --all
    working_dir: /deployments
    environment:
      <<: *prefect-client
      TRUEGAUGE_CONFIG: /project/truegauge.toml
    volumes: ["../deployments/prefect.yaml:/deployments/prefect.yaml:ro"]
    depends_on:
      worker: {condition: service_healthy}

configs:
  pg_service:
    content: |
      [store]
      password=${POSTGRES_PASSWORD}

volumes:
  postgres:
  prefect:
  mlflow:
  state:
