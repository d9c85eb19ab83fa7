# A team's own copy of a database's connection string. hallsync fills it, and keeps it right.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-fdb
  labels:
    hallsync.dev/subscribe: mydb    # the database, as `kubectl get csync` shows it
  annotations:
    hallsync.dev/allow-from: fdb    # the namespaces of its halls, separated by commas
    hallsync.dev/key: cluster-file
