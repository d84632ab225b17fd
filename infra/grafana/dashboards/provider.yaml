apiVersion: 1

providers:
  - name: sluice
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
