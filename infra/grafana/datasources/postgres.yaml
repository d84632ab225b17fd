apiVersion: 1

datasources:
  - name: sluice
    uid: sluice
    type: grafana-postgresql-datasource
    isDefault: true
    url: $GRAFANA_DB_HOST
    user: $GRAFANA_DB_USER
    jsonData:
      database: $GRAFANA_DB_NAME
      sslmode: $GRAFANA_DB_SSLMODE
      postgresVersion: 1400
      timeInterval: 5s
    secureJsonData:
      password: $GRAFANA_DB_PASSWORD
