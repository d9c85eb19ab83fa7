{{- define "hallsync.name" -}}
{{- contains "hallsync" .Release.Name | ternary .Release.Name (printf "%s-hallsync" .Release.Name) | replace "." "-" -}}
{{- end }}

{{- define "hallsync.image" -}}
{{- with .Values.image -}}
{{ empty .digest | ternary (printf "%s:%s" .repository (.tag | default $.Chart.AppVersion)) (printf "%s@%s" .repository .digest) }}
{{- end -}}
{{- end }}

{{- define "hallsync.selector" -}}
app.kubernetes.io/name: hallsync
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hallsync.labels" -}}
{{ include "hallsync.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/*
An object's metadata: (list $ name namespace), with an empty namespace for one of the whole cluster.
*/}}
{{- define "hallsync.metadata" -}}
{{- $root := index . 0 -}}
metadata:
  name: {{ include "hallsync.uniqueName" . | quote }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "hallsync.labels" $root | nindent 4 }}
{{- end }}

{{/*
Outside its own namespace a release may meet another of the same name.
*/}}
{{- define "hallsync.uniqueName" -}}
{{- $home := (index . 0).Release.Namespace -}}
{{- index . 1 }}{{ if ne (index . 2) $home }}.{{ $home }}{{ end -}}
{{- end }}

{{/*
The Deployments, as a JSON list of halls with these fields filled in:
  slug        the hall's name, as a label can hold it
  object      the name of its Deployment, service account and Lease
  namespaces  those that it serves; empty for all
  peers       the namespaces of the other halls
*/}}
{{- define "hallsync.halls" -}}
{{- $shared := .Values.namespaces | default (.Values.rbac.clusterWide | ternary list (list .Release.Namespace)) }}
{{- $halls := deepCopy .Values.halls | default (list (dict "name" "")) }}
{{- $served := list }}
{{- $names := list }}
{{- $servesAll := false }}
{{- range $halls }}
  {{- $_ := set . "namespaces" (.namespaces | default $shared) }}
  {{- $served = concat $served .namespaces | uniq }}
  {{- $servesAll = or $servesAll (empty .namespaces) }}
  {{- $names = append $names .name }}
{{- end }}
{{- if and .Values.halls .Values.serveDefaultHall (not (has "default" $names)) }}
  {{- $halls = append $halls (dict "name" "default" "namespaces" ($servesAll | ternary list $served)) }}
{{- end }}
{{- $taken := dict }}
{{- range $hall := $halls }}
  {{- $slug := regexReplaceAll "[_.]" (lower .name) "-" | trimAll "-" }}
  {{- if hasKey $taken $slug }}
    {{- fail (printf "the halls %q and %q would share one Deployment" (get $taken $slug) .name) }}
  {{- end }}
  {{- $_ := set $taken $slug .name }}
  {{- $peers := list }}
  {{- range concat $served $.Values.peerNamespaces | uniq }}
    {{- if and $hall.namespaces (not (has . $hall.namespaces)) }}{{ $peers = append $peers . }}{{ end }}
  {{- end }}
  {{- $_ = set . "peers" $peers }}
  {{- $_ = set . "slug" ($slug | default "all") }}
  {{- $_ = set . "object" (list (include "hallsync.name" $) $slug | compact | join "-") }}
{{- end }}
{{- toJson $halls }}
{{- end }}

{{/*
A namespace as a flag's value: (list $ namespace). The pod's own is left to the pod, so that
kustomize can move the manifests.
*/}}
{{- define "hallsync.namespaceArgument" -}}
{{- eq (index . 1) (index . 0).Release.Namespace | ternary "$(POD_NAMESPACE)" (index . 1) -}}
{{- end }}

{{/*
A Role and its binding, or with an empty namespace a ClusterRole and its binding:
(dict "root" $ "name" "namespace" "rules" "account" "accountNamespace").
*/}}
{{- define "hallsync.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $identity := list .root .name .namespace }}
{{- $accountNamespace := .accountNamespace | default .root.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "hallsync.metadata" $identity }}
rules:
  {{- trim .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "hallsync.metadata" $identity }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "hallsync.uniqueName" $identity | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ quote .account }}
    {{- if ne $accountNamespace .namespace }}
    namespace: {{ quote $accountNamespace }}
    {{- end }}
{{- end }}
