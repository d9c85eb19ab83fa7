# With the chart's inject.enabled, one label gives each pod a writable cluster file that is kept from a
# ConfigMap, and FDB_CLUSTER_FILE. First an application, and then the operator's backup agents.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels:
        app: shop
        hallsync.dev/inject: shop-fdb
    spec:
      securityContext:
        runAsUser: 1000
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: shop
          image: registry.example.com/shop:1.0
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBBackup
metadata:
  name: mydb
spec:
  clusterName: mydb
  version: 7.4.6
  blobStoreConfiguration:
    accountName: account@objects.example.com:443
  podTemplateSpec:
    metadata:
      labels:
        # The ConfigMap of the FoundationDBCluster mydb.
        hallsync.dev/inject: mydb-config
    spec:
      containers: []
