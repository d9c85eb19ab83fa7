{{- if .Values.inject.enabled }}
{{- $apiVersion := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
  {{- if $.Capabilities.APIVersions.Has (printf "%s/MutatingAdmissionPolicy" .) }}{{ $apiVersion = . }}{{ end }}
{{- end }}
{{- if not $apiVersion }}
  {{- fail (print
    "inject.enabled needs the MutatingAdmissionPolicy API, which this cluster does not serve. It is stable from "
    "Kubernetes 1.36. On 1.34 and 1.35, start the API server with --feature-gates=MutatingAdmissionPolicy=true and "
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true. Otherwise leave inject.enabled off, and add the "
    "containers by hand, as deploy/examples/application.yaml does. For `helm template`, pass "
    "--api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy.") }}
{{- end }}
{{- $identity := list . (printf "%s.inject" (include "hallsync.name" .)) "" }}
{{- $reporters := list }}
{{- range .Values.monitor.serviceAccounts }}
  {{- $reporters = append $reporters (printf "%s/%s" (.namespace | default $.Release.Namespace) .name) }}
{{- end }}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
{{ include "hallsync.metadata" $identity }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: hallsync.dev/inject, operator: Exists}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    # Another release may have come first, or the pod may be made from a saved one.
    - name: has-no-monitor-yet
      expression: "!object.spec.?initContainers.orValue([]).exists(c, c.name == 'hallsync-monitor')"
  variables:
    # A container may set FDB_CLUSTER_FILE to a file of its own in an emptyDir, as the operator's backup
    # agents do. The monitor then keeps that file. A place is [file, volume, mount path].
    - name: ownPlaces
      expression: >-
        object.spec.containers.map(c,
          c.?volumeMounts.orValue([]).filter(m,
            !has(m.subPath) && !has(m.subPathExpr) &&
            object.spec.volumes.exists(v, v.name == m.name && has(v.emptyDir)) &&
            c.?env.orValue([]).exists(e, e.name == 'FDB_CLUSTER_FILE' && e.?value.orValue('').startsWith(m.mountPath + '/'))
          ).map(m, [c.env.filter(e, e.name == 'FDB_CLUSTER_FILE')[0].value, m.name, m.mountPath])
        ).filter(places, size(places) > 0)
    - name: place
      expression: >-
        size(variables.ownPlaces) > 0 ? variables.ownPlaces[0][0] :
        ['/var/run/hallsync/fdb.cluster', 'hallsync-file', '/var/run/hallsync']
    # FoundationDB's client can replace only a file that its own user owns. A user that only the
    # image names is not known here; the monitor then keeps the file by itself.
    - name: user
      expression: >-
        object.spec.containers[0].?securityContext.?runAsUser
        .or(object.spec.?securityContext.?runAsUser).orValue(4059)
    - name: arguments
      expression: >-
        ['monitor', '--file=' + variables.place[0], '--seed=/var/run/hallsync-seed/' +
        object.metadata.?annotations[?'hallsync.dev/key'].orValue('cluster-file')]
    - name: mayReport
      expression: >-
        request.namespace + '/' + object.spec.?serviceAccountName.orValue('default') in {{ toJson $reporters }}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.spec.volumes) ? [] : [JSONPatch{op: 'add', path: '/spec/volumes', value: []}]) +
          (has(object.spec.initContainers) ? [] : [JSONPatch{op: 'add', path: '/spec/initContainers', value: []}]) +
          {{- range $field := list "initContainers" "containers" }}
          {{- $each := printf "object.spec.?%s.orValue([]).transformList(i, c, !c.?env.orValue([]).exists(e, e.name == 'FDB_CLUSTER_FILE')" $field }}
          {{- $path := printf "'/spec/%s/' + string(i) +" $field }}
          {{ $each }} && !has(c.env),
            JSONPatch{op: 'add', path: {{ $path }} '/env', value: []}) +
          {{ $each }},
            JSONPatch{op: 'add', path: {{ $path }} '/env/0',
              value: Object.spec.containers.env{name: 'FDB_CLUSTER_FILE', value: variables.place[0]}}) +
          {{ $each }} && !has(c.volumeMounts),
            JSONPatch{op: 'add', path: {{ $path }} '/volumeMounts', value: []}) +
          {{ $each }} && !c.?volumeMounts.orValue([]).exists(m, m.mountPath == variables.place[2]),
            JSONPatch{op: 'add', path: {{ $path }} '/volumeMounts/-',
              value: Object.spec.containers.volumeMounts{name: variables.place[1], mountPath: variables.place[2]}}) +
          {{- end }}
          (size(variables.ownPlaces) > 0 ? [] : [JSONPatch{
            op: 'add', path: '/spec/volumes/-',
            value: Object.spec.volumes{name: 'hallsync-file', emptyDir: Object.spec.volumes.emptyDir{}}
          }]) +
          [JSONPatch{
            op: 'add', path: '/spec/volumes/-',
            value: Object.spec.volumes{
              name: 'hallsync-seed',
              configMap: Object.spec.volumes.configMap{name: object.metadata.labels['hallsync.dev/inject']}
            }
          }] +
          [
            {{- range $index, $name := list "hallsync-seed" "hallsync-monitor" }}
            JSONPatch{op: 'add', path: '/spec/initContainers/{{ $index }}', value: Object.spec.initContainers{
              name: '{{ $name }}',
              image: {{ include "hallsync.image" $ | toJson }},
              imagePullPolicy: '{{ $.Values.image.pullPolicy }}',
              {{- if $index }}
              restartPolicy: 'Always',
              args: variables.arguments + (variables.mayReport ? ['--pod=$(POD_NAME)'] : []),
              env: [Object.spec.initContainers.env{
                name: 'POD_NAME',
                valueFrom: Object.spec.initContainers.env.valueFrom{
                  fieldRef: Object.spec.initContainers.env.valueFrom.fieldRef{fieldPath: 'metadata.name'}
                }
              }],
              {{- else }}
              args: variables.arguments + ['--once'],
              {{- end }}
              resources: Object.spec.initContainers.resources{
                requests: {'cpu': '5m', 'memory': '16Mi'}, limits: {'cpu': '200m', 'memory': '64Mi'}
              },
              securityContext: Object.spec.initContainers.securityContext{
                ?runAsUser: object.spec.containers[0].?securityContext.?runAsUser,
                runAsNonRoot: variables.user != 0,
                allowPrivilegeEscalation: false,
                readOnlyRootFilesystem: true,
                capabilities: Object.spec.initContainers.securityContext.capabilities{drop: ['ALL']},
                seccompProfile: Object.spec.initContainers.securityContext.seccompProfile{type: 'RuntimeDefault'}
              },
              volumeMounts: [
                Object.spec.initContainers.volumeMounts{name: 'hallsync-seed', mountPath: '/var/run/hallsync-seed', readOnly: true},
                Object.spec.initContainers.volumeMounts{name: variables.place[1], mountPath: variables.place[2]}
              ]
            }}{{ if not $index }},{{ end }}
            {{- end }}
          ]
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
{{ include "hallsync.metadata" $identity }}
spec:
  policyName: {{ include "hallsync.uniqueName" $identity | quote }}
{{- end }}
