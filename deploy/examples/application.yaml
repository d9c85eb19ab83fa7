# An application with a writable cluster file, kept from the ConfigMap shop-fdb.
# List its service account in the chart's monitor.serviceAccounts, or drop --pod and report nothing.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      serviceAccountName: shop
      securityContext:
        # One user for all three: the client library cannot replace a file that another user owns.
        runAsUser: 4059
        fsGroup: 4059
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: hallsync-seed
          image: hallsync:0.2.0
          args:
            - monitor
            - --seed=/var/fdb-seed/cluster-file
            - --file=/var/fdb/fdb.cluster
            - --once
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &both
            - {name: fdb-seed, mountPath: /var/fdb-seed, readOnly: true}
            - {name: fdb, mountPath: /var/fdb}
        - name: hallsync-monitor
          image: hallsync:0.2.0
          # A sidecar: it runs beside the application, and keeps no Job from ending.
          restartPolicy: Always
          args:
            - monitor
            - --seed=/var/fdb-seed/cluster-file
            - --file=/var/fdb/fdb.cluster
            - --pod=$(POD_NAME)
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext: *restricted
          volumeMounts: *both
      containers:
        - name: shop
          image: registry.example.com/shop:1.0
          env:
            - {name: FDB_CLUSTER_FILE, value: /var/fdb/fdb.cluster}
          securityContext: *restricted
          volumeMounts:
            - {name: fdb, mountPath: /var/fdb}
      volumes:
        - name: fdb-seed
          configMap: {name: shop-fdb}
        - name: fdb
          emptyDir: {}
