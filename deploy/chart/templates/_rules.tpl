{{- define "hallsync.rules.peer" }}
- apiGroups: [hallsync.dev]
  resources: [connectionsyncs]
  verbs: [list, watch]
{{- end }}

{{- define "hallsync.rules.target" }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch{{ if .Values.refreshMounts }}, patch{{ end }}]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- end }}

{{- define "hallsync.rules.subscribers" }}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
{{- include "hallsync.rules.target" . }}
{{- end }}

{{- define "hallsync.rules.served" }}
- apiGroups: [hallsync.dev]
  resources: [connectionsyncs]
  verbs: [get, list, watch{{ if .Values.discover.enabled }}, create, patch, delete{{ end }}]
- apiGroups: [hallsync.dev]
  resources: [connectionsyncs/status]
  verbs: [patch]
- apiGroups: [apps.foundationdb.org]
  resources: [foundationdbclusters]
  verbs: [get, list, watch]
- apiGroups: [apps.foundationdb.org]
  resources: [foundationdbclusters/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
{{- include "hallsync.rules.target" . }}
{{- end }}

{{/*
RBAC cannot confine `create` to a name.
*/}}
{{- define "hallsync.rules.lease" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ quote . }}]
  verbs: [get, list, watch, patch]
{{- end }}

{{- define "hallsync.rules.restarts" }}
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, patch]
{{- end }}

{{- define "hallsync.rules.secret" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ quote .name }}]
  verbs: [get{{ if .write }}, patch{{ end }}]
{{- end }}

{{- define "hallsync.rules.monitor" }}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch]
{{- end }}
