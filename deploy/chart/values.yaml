image:
  # No image is published: build one, and name it here.
  repository: hallsync
  # The chart's appVersion by default.
  tag: ""
  # sha256:..., which takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# One Deployment for each. With none listed, one Deployment serves every hall.
#   - name: az1            # as in spec.hall, or the cluster's dataHall
#     zone: us-east-1a     # its pods run only in this zone
#     namespaces: [fdb-a]  # in place of `namespaces` below
#     nodeSelector: {}     # added to `nodeSelector` below
#     tolerations: []      # added to `tolerations` below
halls: []
# Beside the listed halls, serve `default`: the hall of a FoundationDBCluster that names none.
serveDefaultHall: true
# The node label that holds the zone.
zoneLabel: topology.kubernetes.io/zone

# Where the ConnectionSyncs and FoundationDBClusters are. By default the release's namespace, or
# every namespace with rbac.clusterWide.
namespaces: []
# Where else there are targets or application pods.
targetNamespaces: []
# Where another release's halls are. They are only read.
peerNamespaces: []
# The only Secrets that hallsync can read.
#   - name: etcd-client
#     namespace: shop      # by default each served namespace; the release's if all are served
#     write: false         # true for a target
secrets: []

rbac:
  # false leaves the Roles to you. The service accounts are still made.
  create: true
  # One ClusterRole in place of the namespace Roles. Secrets are still granted by name.
  clusterWide: false

discover:
  # Keep a ConnectionSync for each FoundationDBCluster.
  enabled: true
  # A label selector, such as env=prod.
  selector: ""
  # Observe reports and writes no copy. Repair mends.
  mode: Observe

# Other Kubernetes clusters whose halls to read, with kubeconfigs of your own. `hallsync link` needs
# neither this nor peerReader.
#   - name: east                # shown in status
#     secretName: east-reader   # a Secret in the release's namespace
#     key: kubeconfig           # the default
peers: []
# A service account with which other clusters read this one's halls.
peerReader:
  enabled: false

# When a copy changes, annotate each pod that mounts it, so that its file follows within seconds and
# not over a minute later. This grants the right to patch pods, which admissionPolicy confines to one
# annotation. No pod is touched in Observe.
refreshMounts: true

# Evict the pods that are at risk and have the label hallsync.dev/restart=when-needed. This grants the
# rights to evict pods and to keep a Lease for each workload, never in the whole cluster.
restarts:
  enabled: false
  # Where. By default the served namespaces and targetNamespaces. List subscribers' namespaces here.
  namespaces: []

# Give each new pod with the label hallsync.dev/inject=CONFIGMAP a writable cluster file, and the monitor
# that keeps it. This needs the MutatingAdmissionPolicy API.
inject:
  enabled: false

# Let teams subscribe, in the namespaces that a ConnectionSync's spec.subscribers admits. This grants
# the right to read ConfigMaps and pods everywhere, and to patch ConfigMaps, which admissionPolicy
# confines to those labelled hallsync.dev/subscribe.
subscribers:
  enabled: false

monitor:
  # The accounts of pods that run `hallsync monitor`. Each may then list, watch and patch pods.
  #   - name: fdb-kubernetes
  #     namespace: fdb          # by default the release's
  #     create: false           # true makes the account too
  serviceAccounts: []

# Confine every right to patch pods that this chart grants to a few annotations, and the one that
# `subscribers` grants to labelled ConfigMaps.
admissionPolicy:
  enabled: true

foundationdb:
  # An init container copies fdbcli and libfdb_c from each version's image. List one for each
  # major.minor that your databases run or will be upgraded to, and none for etcd alone.
  versions: [7.3.69, 7.4.5]
  repository: foundationdb/fdb-kubernetes-monitor
  # The operator defers an upgrade for clients that lack the new version, unless their log group is
  # in ignoreLogGroupsForUpgrade. Empty is fdb-kubernetes-operator, which that list holds by default.
  logGroup: ""
  tls:
    # A Secret in the release's namespace with a certificate and its key, under any names. Without an
    # authority's certificate in it, the system's are trusted. It serves the ConnectionSyncs that name
    # no Secret of their own, as discovered ones do not.
    secretName: ""
    # Where it is presented, beside the release's namespace. By default in the namespaces that
    # `namespaces` and `halls` list by name, and so in no other with rbac.clusterWide.
    namespaces: []
    # FDB_TLS_VERIFY_PEERS.
    verifyPeers: ""

# In each hall. One works, and the others stand by.
replicas: 2
leaseDuration: 15s
disruptionBudget:
  enabled: true

# /metrics, /livez and /readyz. On an IPv6 cluster the address is "[::]".
listen:
  address: 0.0.0.0
  port: 8080

# Both need the Prometheus operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where you publish docs/runbook.md.
  runbookURL: ""

log:
  filter: warn,kube=off,hallsync=info
  format: json

# The limit leaves room for the 24 fdbcli processes that may run at once.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}

podSecurityContext:
  runAsNonRoot: true
  # The user of FoundationDB's images. Set these three to null where the platform assigns them.
  runAsUser: 4059
  runAsGroup: 4059
  fsGroup: 4059
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

priorityClassName: ""
nodeSelector: {}
tolerations: []
podLabels: {}
podAnnotations: {}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
