{{- $values := .Values }}
{{- $tls := $values.foundationdb.tls }}
{{- range $hall := include "hallsync.halls" . | fromJsonArray }}
{{- $selector := printf "%s\nhallsync.dev/hall: %q" (include "hallsync.selector" $) .slug }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "hallsync.metadata" (list $ .object $.Release.Namespace) }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $selector) $values.podLabels | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ quote .object }}
      # A Service's variables could be taken for HALLSYNC_* flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      {{- with $values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- $nodes := merge dict (.nodeSelector | default dict) $values.nodeSelector }}
      {{- with .zone }}{{ $_ := set $nodes $values.zoneLabel . }}{{ end }}
      {{- with $nodes }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with concat $values.tolerations (.tolerations | default list) }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range .zone | empty | ternary (list $values.zoneLabel) list | concat (list "kubernetes.io/hostname") }}
            - weight: 100
              podAffinityTerm:
                topologyKey: {{ quote . }}
                labelSelector:
                  matchLabels:
                    {{- $selector | nindent 20 }}
            {{- end }}
      securityContext:
        {{- toYaml $values.podSecurityContext | nindent 8 }}
      {{- with $values.foundationdb.versions }}
      initContainers:
        {{- $releases := dict }}
        {{- range . }}
        {{- $release := regexFind "^[0-9]+[.][0-9]+" . }}
        {{- if hasKey $releases $release }}
          {{- fail (printf "foundationdb.versions lists %s twice; one client serves all its patch versions" $release) }}
        {{- end }}
        {{- $_ := set $releases $release true }}
        - name: foundationdb-{{ replace "." "-" $release }}
          image: {{ printf "%s:%s" $values.foundationdb.repository . | quote }}
          args:
            - --mode=init
            - --copy-binary=fdbcli
            - --copy-library={{ $release }}
            - --output-dir=/var/output-files
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            {{- toYaml $values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: fdb-binaries, mountPath: /var/output-files}
        {{- end }}
      {{- end }}
      containers:
        - name: controller
          image: {{ include "hallsync.image" $ | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args:
            - controller
            {{- with .name }}
            - --hall={{ . }}
            {{- end }}
            {{- range .namespaces }}
            - --namespace={{ include "hallsync.namespaceArgument" (list $ .) }}
            {{- end }}
            {{- range .peers }}
            - --peer-namespace={{ include "hallsync.namespaceArgument" (list $ .) }}
            {{- end }}
            {{- range $values.peers }}
            - --peer-kubeconfig=/etc/hallsync/peers/{{ .name }}
            {{- end }}
            - --peer-directory=/etc/hallsync/linked
            {{- with $tls.secretName }}
            - --fdb-tls-directory=/etc/hallsync/tls/{{ . }}
            {{- range prepend ($tls.namespaces | default $hall.namespaces | default list) $.Release.Namespace | uniq }}
            - --fdb-tls-namespace={{ include "hallsync.namespaceArgument" (list $ .) }}
            {{- end }}
            {{- end }}
            {{- if $values.discover.enabled }}
            - --discover
            - --discover-mode={{ $values.discover.mode }}
            {{- with $values.discover.selector }}
            - {{ printf "--discover-selector=%s" . | quote }}
            {{- end }}
            {{- end }}
            - --refresh-mounts={{ $values.refreshMounts }}
            {{- if $values.restarts.enabled }}
            - --restart-pods
            {{- end }}
            {{- with $values.foundationdb.logGroup }}
            - --fdb-log-group={{ . }}
            {{- end }}
            - --leader-elect
            - --lease-name={{ .object }}
            - --lease-namespace=$(POD_NAMESPACE)
            - --lease-duration={{ $values.leaseDuration }}
            - --listen={{ $values.listen.address }}:{{ $values.listen.port }}
            - {{ printf "--log=%s" $values.log.filter | quote }}
            - --log-format={{ $values.log.format }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: FDB_BINARY_DIR, value: /usr/bin/fdb}
            - {name: FDB_NETWORK_OPTION_EXTERNAL_CLIENT_DIRECTORY, value: /usr/bin/fdb}
            {{- with $tls.verifyPeers }}
            - {name: FDB_TLS_VERIFY_PEERS, value: {{ quote . }}}
            {{- end }}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ $values.listen.port }}}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            {{- toYaml $values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: fdb-binaries, mountPath: /usr/bin/fdb, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: linked, mountPath: /etc/hallsync/linked, readOnly: true}
            {{- with $tls.secretName }}
            - {name: tls, mountPath: /etc/hallsync/tls/{{ . }}, readOnly: true}
            {{- end }}
            {{- if $values.peers }}
            - {name: peers, mountPath: /etc/hallsync/peers, readOnly: true}
            {{- end }}
            {{- with $values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: fdb-binaries
          emptyDir: {}
        # In memory, because a probe's directory may hold a private key.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
        # `hallsync link` makes it. Until then the directory is empty.
        - name: linked
          secret: {secretName: hallsync-peers, optional: true}
        {{- with $tls.secretName }}
        # Optional, so that status can name a missing Secret. A pod that waits for one says nothing.
        - name: tls
          secret: {secretName: {{ quote . }}, optional: true}
        {{- end }}
        {{- with $values.peers }}
        - name: peers
          projected:
            sources:
              {{- range . }}
              - secret:
                  name: {{ quote .secretName }}
                  items:
                    - {key: {{ .key | default "kubeconfig" | quote }}, path: {{ quote .name }}}
              {{- end }}
        {{- end }}
        {{- with $values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if $values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "hallsync.metadata" (list $ .object $.Release.Namespace) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
{{- end }}
{{- end }}
