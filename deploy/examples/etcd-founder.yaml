# The first member of the cluster in etcd.yaml, since `hallsync etcd join` never founds one. Create
# it once, and never where the cluster exists: it would found a second, empty one.
#
# 1. Add etcd-0, etcd-1 and etcd-2, each once the one before is ready:
#      kubectl exec founder -- etcdctl member add etcd-0 --peer-urls=https://etcd-0.etcd.store.svc:2380
# 2. Remove the founder with `etcdctl member remove`, and delete this pod.
apiVersion: v1
kind: Pod
metadata:
  name: founder
  labels: {app: etcd}
spec:
  hostname: founder
  subdomain: etcd
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsUser: 4059
    fsGroup: 4059
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: etcd
      image: registry.k8s.io/etcd:3.5.21-0
      command:
        - etcd
        - --name=founder
        - --data-dir=/var/lib/etcd/data
        - --initial-cluster=founder=https://founder.etcd.store.svc:2380
        - --listen-client-urls=https://0.0.0.0:2379
        - --advertise-client-urls=https://founder.etcd.store.svc:2379
        - --listen-peer-urls=https://0.0.0.0:2380
        - --initial-advertise-peer-urls=https://founder.etcd.store.svc:2380
        - --client-cert-auth
        - --trusted-ca-file=/etc/etcd/ca.crt
        - --cert-file=/etc/etcd/tls.crt
        - --key-file=/etc/etcd/tls.key
        - --peer-client-cert-auth
        - --peer-trusted-ca-file=/etc/etcd/ca.crt
        - --peer-cert-file=/etc/etcd/tls.crt
        - --peer-key-file=/etc/etcd/tls.key
      env:
        - {name: ETCDCTL_ENDPOINTS, value: "https://founder.etcd.store.svc:2379"}
        - {name: ETCDCTL_CACERT, value: /etc/etcd/ca.crt}
        - {name: ETCDCTL_CERT, value: /etc/etcd/tls.crt}
        - {name: ETCDCTL_KEY, value: /etc/etcd/tls.key}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: data, mountPath: /var/lib/etcd}
        - {name: tls, mountPath: /etc/etcd, readOnly: true}
  volumes:
    - name: data
      emptyDir: {}
    - name: tls
      secret: {secretName: etcd-tls}
