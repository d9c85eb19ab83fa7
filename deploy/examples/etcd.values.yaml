# For etcd alone. Install it in the namespace of the ConnectionSyncs and their Secret. One Deployment
# serves every hall there, so with a Kubernetes cluster for each hall, use these values in each.
foundationdb:
  versions: []
discover:
  enabled: false
secrets:
  - name: etcd-access
