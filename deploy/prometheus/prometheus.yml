global:
  scrape_interval: 1m
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: metercast
    static_configs:
      - targets: ["metercast:9814"]
