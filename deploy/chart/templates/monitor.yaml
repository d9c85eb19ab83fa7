{{- $name := printf "%s.monitor" (include "hallsync.name" .) }}
{{- $namespacesOf := dict }}
{{- range .Values.monitor.serviceAccounts }}
{{- $namespace := .namespace | default $.Release.Namespace }}
{{- $_ := set $namespacesOf .name (append (get $namespacesOf .name | default list) $namespace) }}
{{- if .create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote .name }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "hallsync.labels" $ | nindent 4 }}
  annotations:
    # Without it the pods that name it could not be recreated after an uninstall.
    helm.sh/resource-policy: keep
{{- end }}
{{- if $.Values.rbac.create }}
  {{- include "hallsync.grant" (dict
    "root" $
    "name" (printf "%s.%s" $name .name)
    "namespace" $namespace
    "rules" (include "hallsync.rules.monitor" $)
    "account" .name
    "accountNamespace" $namespace) }}
{{- end }}
{{- end }}

{{- /*
hallsync.dev/allow-from is left out: consent is for the pod's owner to give. fdb-kubernetes-monitor
writes the last three, and sends all others back as it last saw them. The operator keeps rewriting
outdated-config-map-seen while it waits for that very write, so an older value of it must pass.
*/}}
{{- $annotations := list
  "hallsync.dev/connection-string"
  "hallsync.dev/file-problem"
  "hallsync.dev/repaired-at"
  "foundationdb.org/outdated-config-map-seen"
  "foundationdb.org/cluster-file-change"
  "foundationdb.org/launcher-current-configuration"
  "foundationdb.org/launcher-environment" }}
{{- if .Values.admissionPolicy.enabled }}
{{- range $account, $namespaces := $namespacesOf }}
  {{- include "hallsync.podPolicy" (dict
    "root" $
    "name" (printf "%s.%s" $name $account)
    "applies" (printf "request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':%s'" $account)
    "annotations" $annotations
    "prefix" "hallsync.dev/file-report."
    "ownPodOnly" true
    "namespaces" $namespaces) }}
{{- end }}
{{- end }}
