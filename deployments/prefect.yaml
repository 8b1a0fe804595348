# Deployments for a Prefect work pool. Copy this file, give `name` your project's name, and run:
#
#   TRUEGAUGE_CONFIG=/path/on/the/worker/truegauge.toml prefect deploy --all
#
# The worker needs truegauge installed and the project's folder. [schedule] in the project file is
# for `truegauge up` alone: here the schedules are those below.
name: truegauge
pull: []  # the flows come from the installed package

definitions:
  project: &project
    name: churn  # the same for all three, which is how monitoring finds its retrain
    parameters:
      config: "{{ $TRUEGAUGE_CONFIG }}"
    work_pool:
      name: truegauge
    # Ticks that were missed all start at once, and one run does the work of all.
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW

deployments:
  - <<: *project
    entrypoint: truegauge_flows.deploy.evaluate
    schedules:
      - cron: "0 6 1 * *"
        timezone: UTC
  - <<: *project
    entrypoint: truegauge_flows.deploy.monitor
    schedules:
      - cron: "*/15 * * * *"
        timezone: UTC
  - <<: *project
    entrypoint: truegauge_flows.deploy.retrain
