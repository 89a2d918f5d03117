apiVersion: 1
providers:
  - name: metercast
    type: file
    options:
      path: /etc/grafana/dashboards
