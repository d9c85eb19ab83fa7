# Rendered from the chart by scripts/generate. Do not edit.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "hallsync.monitor.fdb-kubernetes"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "hallsync.monitor.fdb-kubernetes"
  namespace: "fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "hallsync.monitor.fdb-kubernetes"
subjects:
  - kind: ServiceAccount
    name: "fdb-kubernetes"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "hallsync.monitor.fdb-kubernetes.fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods, pods/status, pods/ephemeralcontainers, pods/resize]
  matchConditions:
    - name: confined-account
      expression: >-
        request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':fdb-kubernetes'
  variables:
    - name: allowed
      expression: >-
        ['hallsync.dev/connection-string',
        'hallsync.dev/file-problem',
        'hallsync.dev/repaired-at',
        'foundationdb.org/outdated-config-map-seen',
        'foundationdb.org/cluster-file-change',
        'foundationdb.org/launcher-current-configuration',
        'foundationdb.org/launcher-environment']
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([])
        .exists(uid, uid == dyn(oldObject.metadata).uid)
      message: this account may change only the pod that its token is bound to
      reason: Forbidden
    - expression: >-
        request.?subResource.orValue('') == '' &&
        object.spec == oldObject.spec &&
        object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
        object.metadata.?generateName.orValue('') == oldObject.metadata.?generateName.orValue('')
      message: this account may change only a pod's annotations
      reason: Forbidden
    - expression: >-
        variables.after.all(key, key in variables.allowed || key.startsWith('hallsync.dev/file-report.') ||
        (key in variables.before && variables.before[key] == variables.after[key])) &&
        variables.before.all(key, key in variables.allowed || key.startsWith('hallsync.dev/file-report.') || key in variables.after)
      message: this account may change only the annotations hallsync.dev/connection-string, hallsync.dev/file-problem, hallsync.dev/repaired-at, foundationdb.org/outdated-config-map-seen, foundationdb.org/cluster-file-change, foundationdb.org/launcher-current-configuration, foundationdb.org/launcher-environment, hallsync.dev/file-report.*
      # fdb-kubernetes-monitor tries again after this, and not after Forbidden.
      reason: Invalid
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "hallsync.monitor.fdb-kubernetes.fdb.fdb"
  labels:
    app.kubernetes.io/name: hallsync
    app.kubernetes.io/instance: "hallsync"
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: "hallsync.monitor.fdb-kubernetes.fdb"
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "fdb"
