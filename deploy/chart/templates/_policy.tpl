{{/*
A policy under which some accounts change nothing of a pod but some annotations:
(dict "root" $ "name" "applies" "annotations" "ownPodOnly" "namespaces"), where `applies` is a CEL
condition, and no namespaces means all.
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
      message: this account may change only the annotations {{ join ", " .annotations }}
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
      expression: "['hallsync.dev/replaced', 'hallsync.dev/kept-for']"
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
variables.after.all(key, key in variables.allowed ||
(key in variables.before && variables.before[key] == variables.after[key])) &&
variables.before.all(key, key in variables.allowed || key in variables.after)
{{- end }}
