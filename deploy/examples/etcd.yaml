# Three etcd members with TLS in the namespace store. Each starts by `hallsync etcd join`, and the
# ConfigMap store-clients lists them. etcd-founder.yaml says how to found the cluster.
#
# The Secret etcd-tls has ca.crt, tls.crt and tls.key. The certificate serves as a server's and a
# client's, for *.etcd.store.svc and *.etcd.store.svc.cluster.local. List it in the chart's secrets.
#
# To replace a member: `etcdctl member remove` it, add it again, and delete its pod.
apiVersion: v1
kind: Service
metadata:
  name: etcd
spec:
  clusterIP: None
  # A member must be found by its name before it can become ready.
  publishNotReadyAddresses: true
  selector: {app: etcd}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: hallsync.dev/v1alpha1
kind: ConnectionSync
metadata:
  name: store
spec:
  database: store
  hall: a
  source:
    etcd:
      endpoints:
        - https://etcd-0.etcd.store.svc:2379
        - https://etcd-1.etcd.store.svc:2379
        - https://etcd-2.etcd.store.svc:2379
      minVoters: 3
      secretName: etcd-tls
  targets:
    - configMap: {name: store-clients, key: endpoints}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
spec:
  replicas: 3
  serviceName: etcd
  # In order, the first member would wait for a quorum that needs the second.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: etcd, role: member}
  template:
    metadata:
      labels: {app: etcd, role: member}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        # One user for both: etcd's directories are private.
        runAsUser: 4059
        fsGroup: 4059
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: join
          image: hallsync:0.2.0
          args:
            - etcd
            - join
            - --name=$(POD_NAME)
            - --peer-url=https://$(POD_NAME).etcd.store.svc:2380
            - --data-dir=/var/lib/etcd/data
            - --move-stale-data
            - --output-file=/run/join/settings
            - --etcd-cacert=/etc/etcd/ca.crt
            - --etcd-cert=/etc/etcd/tls.crt
            - --etcd-key=/etc/etcd/tls.key
            - "--etcd-endpoints=\
              https://etcd-0.etcd.store.svc:2379,\
              https://etcd-1.etcd.store.svc:2379,\
              https://etcd-2.etcd.store.svc:2379,\
              https://founder.etcd.store.svc:2379"
          env:
            - &name
              name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: data, mountPath: /var/lib/etcd}
            - {name: join, mountPath: /run/join}
            - {name: tls, mountPath: /etc/etcd, readOnly: true}
      containers:
        - name: etcd
          # Any image of etcd that has a shell.
          image: registry.k8s.io/etcd:3.5.21-0
          command: [sh, -c, '. /run/join/settings && exec etcd "$@"', etcd]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=https://0.0.0.0:2379
            - --advertise-client-urls=https://$(POD_NAME).etcd.store.svc:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --initial-advertise-peer-urls=https://$(POD_NAME).etcd.store.svc:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --client-cert-auth
            - --trusted-ca-file=/etc/etcd/ca.crt
            - --cert-file=/etc/etcd/tls.crt
            - --key-file=/etc/etcd/tls.key
            - --peer-client-cert-auth
            - --peer-trusted-ca-file=/etc/etcd/ca.crt
            - --peer-cert-file=/etc/etcd/tls.crt
            - --peer-key-file=/etc/etcd/tls.key
          env:
            - *name
            - {name: ETCDCTL_ENDPOINTS, value: "https://$(POD_NAME).etcd.store.svc:2379"}
            - {name: ETCDCTL_CACERT, value: /etc/etcd/ca.crt}
            - {name: ETCDCTL_CERT, value: /etc/etcd/tls.crt}
            - {name: ETCDCTL_KEY, value: /etc/etcd/tls.key}
          readinessProbe:
            httpGet: {path: /health, port: 2381}
            periodSeconds: 2
          securityContext: *restricted
          volumeMounts: *mounts
      volumes:
        - name: join
          emptyDir: {}
        - name: tls
          secret: {secretName: etcd-tls}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
