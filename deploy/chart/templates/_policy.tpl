{{/*
A policy under which some accounts change nothing of a pod but some annotations:
(dict "root" $ "name" "applies" "annotations" "prefix" "ownPodOnly" "namespaces"), where `applies` is a
CEL condition, the optional `prefix` allows every annotation that starts with it, and no namespaces
means all.
*/}}
{{- define "hallsync.podPolicy" -}}
{{- $identity := list .root .name "" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "hallsync.metadata" $identity }}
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
        {{- .applies | nindent 8 }}
  variables:
    - name: allowed
      expression: >-
        [{{ range $index, $key := .annotations }}{{ if $index }},
        {{ end }}'{{ $key }}'{{ end }}]
    {{- include "hallsync.annotationVariables" . | nindent 4 }}
  validations:
    {{- if .ownPodOnly }}
    - expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([])
        .exists(uid, uid == dyn(oldObject.metadata).uid)
      message: this account may change only the pod that its token is bound to
      reason: Forbidden
    {{- end }}
    - expression: >-
        request.?subResource.orValue('') == '' &&
        object.spec == oldObject.spec &&
        {{- include "hallsync.sameMetadata" . | nindent 8 }}
      message: this account may change only a pod's annotations
      reason: Forbidden
    - expression: >-
        {{- include "hallsync.sameOtherAnnotations" . | nindent 8 }}
      message: this account may change only the annotations {{ join ", " .annotations }}{{ with .prefix }}, {{ . }}*{{ end }}
      # fdb-kubernetes-monitor tries again after this, and not after Forbidden.
      reason: Invalid
{{- range $namespace := .namespaces | default (list "") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "hallsync.metadata" (list $.root (list $.name $namespace | compact | join ".") "") }}
spec:
  policyName: {{ include "hallsync.uniqueName" $identity | quote }}
  validationActions: [Deny]
  {{- with $namespace }}
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
A policy under which some accounts change a ConfigMap only if it subscribes, and then only its data
and hallsync's own annotations: (dict "root" $ "granted"), where `granted` has each account's own
namespaces, in which it is not confined.
*/}}
{{- define "hallsync.subscriberPolicy" -}}
{{- $identity := list .root (printf "%s.subscribers" (include "hallsync.name" .root)) "" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "hallsync.metadata" $identity }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [configmaps]
  matchConditions:
    - name: confined-account
      expression: >-
        {{- range $account, $namespaces := .granted }}
        (request.userInfo.username == '{{ $account }}' && !(request.namespace in {{ toJson $namespaces }})) ||
        {{- end }}
        false
  variables:
    - name: allowed
      expression: "['hallsync.dev/replaced', 'hallsync.dev/repairs', 'hallsync.dev/kept-for']"
    {{- include "hallsync.annotationVariables" . | nindent 4 }}
  validations:
    - expression: "'hallsync.dev/subscribe' in oldObject.metadata.?labels.orValue({})"
      message: this account may change only a ConfigMap that is labelled hallsync.dev/subscribe
      reason: Forbidden
    - expression: >-
        object.?immutable.orValue(false) == oldObject.?immutable.orValue(false) &&
        {{- include "hallsync.sameMetadata" . | nindent 8 }} &&
        {{- include "hallsync.sameOtherAnnotations" . | nindent 8 }}
      message: this account may change only a subscriber's data
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "hallsync.metadata" $identity }}
spec:
  policyName: {{ include "hallsync.uniqueName" $identity | quote }}
  validationActions: [Deny]
{{- end }}

{{/*
A policy under which some accounts write no Lease but hallsync's own: (dict "root" $ "accounts").
*/}}
{{- define "hallsync.leasePolicy" -}}
{{- $name := include "hallsync.name" .root }}
{{- $identity := list .root (printf "%s.leases" $name) "" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "hallsync.metadata" $identity }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [leases]
  matchConditions:
    - name: confined-account
      expression: request.userInfo.username in [{{ join ", " .accounts }}]
  validations:
    - expression: >-
        object.metadata.name.startsWith('hallsync-restart-') ||
        (request.namespace == '{{ .root.Release.Namespace }}' && object.metadata.name.startsWith('{{ $name }}'))
      message: this account may write only hallsync's own Leases
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "hallsync.metadata" $identity }}
spec:
  policyName: {{ include "hallsync.uniqueName" $identity | quote }}
  validationActions: [Deny]
{{- end }}

{{- define "hallsync.annotationVariables" -}}
- name: before
  expression: oldObject.metadata.?annotations.orValue({})
- name: after
  expression: object.metadata.?annotations.orValue({})
{{- end }}

{{- define "hallsync.sameMetadata" -}}
object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
object.metadata.?generateName.orValue('') == oldObject.metadata.?generateName.orValue('')
{{- end }}

{{- define "hallsync.sameOtherAnnotations" -}}
{{- $orPrefixed := ternary (printf " || key.startsWith('%s')" .prefix) "" (hasKey . "prefix") -}}
variables.after.all(key, key in variables.allowed{{ $orPrefixed }} ||
(key in variables.before && variables.before[key] == variables.after[key])) &&
variables.before.all(key, key in variables.allowed{{ $orPrefixed }} || key in variables.after)
{{- end }}
