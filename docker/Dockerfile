# Build from the repository's root: docker build -f docker/Dockerfile -t truegauge .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY evaluation evaluation
COPY tasks tasks
COPY flows flows
RUN python -m venv /opt/truegauge \
    && /opt/truegauge/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres]"
# What your models and sources need, such as "xgboost s3fs". These may replace a tested version.
ARG EXTRA_PACKAGES=""
RUN /opt/truegauge/bin/pip install --no-cache-dir ".[postgres]" $EXTRA_PACKAGES

FROM python:3.11-slim
COPY --from=build /opt/truegauge /opt/truegauge
# LightGBM needs OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
# A new volume takes its owner from the folder that it covers.
RUN useradd --create-home --uid 1000 truegauge \
    && mkdir -p /project/.truegauge /data \
    && chown -R truegauge /project /data
ENV PATH=/opt/truegauge/bin:$PATH \
    DO_NOT_TRACK=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT=false
USER 1000
WORKDIR /project
CMD ["truegauge", "--help"]
