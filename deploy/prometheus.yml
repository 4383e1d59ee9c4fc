# For the Compose profile "observe". A service's name resolves to all of its replicas.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: hookonce
    dns_sd_configs:
      - names: [ingest, reconciler, console, billing, loyalty, warehouse]
        type: A
        port: 9090
