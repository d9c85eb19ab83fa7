{{- $home := .Release.Namespace }}
{{- $subscribers := .Values.subscribers.enabled }}
{{- $accounts := list }}
{{- $granted := dict }}
{{- range $hall := include "hallsync.halls" . | fromJsonArray }}
{{- $accounts = append $accounts (printf "'system:serviceaccount:%s:%s'" $home .object) }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "hallsync.metadata" (list $ .object $home) }}

{{- /* Its rules by namespace, where "" is the whole cluster. */}}
{{- $rules := dict }}
{{- if $.Values.rbac.clusterWide }}
  {{- $_ := set $rules "" (include "hallsync.rules.served" $) }}
{{- else }}
  {{- range $.Values.targetNamespaces }}
    {{- $_ := set $rules . (include "hallsync.rules.target" $) }}
  {{- end }}
  {{- range .peers }}
    {{- $_ := set $rules . (print (get $rules .) (include "hallsync.rules.peer" $)) }}
  {{- end }}
  {{- range .namespaces }}
    {{- $_ := set $rules . (include "hallsync.rules.served" $) }}
  {{- end }}
{{- end }}
{{- if $subscribers }}
  {{- $_ := set $rules "" (print (get $rules "") (include "hallsync.rules.subscribers" $)) }}
  {{- $_ = set $granted (printf "system:serviceaccount:%s:%s" $home .object) (concat .namespaces $.Values.targetNamespaces) }}
{{- end }}
{{- if $.Values.restarts.enabled }}
  {{- $namespaces := $.Values.restarts.namespaces | default (concat .namespaces $.Values.targetNamespaces | uniq) }}
  {{- if not $namespaces }}
    {{- fail "restarts.enabled needs restarts.namespaces: the right to evict pods is never granted in the whole cluster" }}
  {{- end }}
  {{- range $namespaces }}
    {{- $_ := set $rules . (print (get $rules .) (include "hallsync.rules.restarts" $)) }}
  {{- end }}
{{- end }}
{{- range $secret := $.Values.secrets }}
  {{- range list .namespace | compact | default $hall.namespaces | default (list $home) }}
    {{- /* A Secret in another hall's namespace is that hall's. */}}
    {{- if or (not (has . $hall.peers)) (has . $.Values.targetNamespaces) }}
      {{- $_ := set $rules . (print (get $rules .) (include "hallsync.rules.secret" $secret)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $_ := set $rules $home (print (get $rules $home) (include "hallsync.rules.lease" .object)) }}

{{- if $.Values.rbac.create }}
  {{- range $namespace, $text := $rules }}
    {{- include "hallsync.grant" (dict "root" $ "name" $hall.object "namespace" $namespace "rules" $text "account" $hall.object) }}
  {{- end }}
{{- end }}
{{- end }}

{{- if and .Values.restarts.enabled .Values.admissionPolicy.enabled }}
  {{- include "hallsync.leasePolicy" (dict "root" $ "accounts" $accounts) }}
{{- end }}

{{- if and .Values.refreshMounts .Values.admissionPolicy.enabled }}
  {{- include "hallsync.podPolicy" (dict
    "root" $
    "name" (printf "%s.refresh" (include "hallsync.name" $))
    "applies" (printf "request.userInfo.username in [%s]" (join ",\n" $accounts))
    "annotations" (list "hallsync.dev/repaired-at")) }}
{{- end }}

{{- if and $subscribers .Values.admissionPolicy.enabled (not .Values.rbac.clusterWide) }}
  {{- include "hallsync.subscriberPolicy" (dict "root" $ "granted" $granted) }}
{{- end }}
