# Adds the monitor to a FoundationDBCluster's pods, with the split image or the unified one.
# Merge it into the cluster's manifest, beside the containers that podTemplate already lists.
#
# WARNING: this changes the pods' spec, so the operator rolls every one of them.
#
# The operator counts a pod as failing while any of its containers is not ready, and replaces it
# after two hours by default. So the monitor has no probes, and never exits. Before you merge this,
# make sure that every node can pull the image, and that the service account exists.
spec:
  processes:
    general:
      podTemplate:
        spec:
          serviceAccountName: fdb-kubernetes
          # Not among initContainers: there, an image that cannot be pulled would keep fdbserver down.
          containers:
            - name: hallsync-monitor
              image: hallsync:0.2.0
              imagePullPolicy: IfNotPresent
              args:
                - monitor
                - --file=/var/fdb/data/fdb.cluster
                - --pod=$(POD_NAME)
                - --namespace=$(POD_NAMESPACE)
              env:
                - name: POD_NAME
                  valueFrom:
                    fieldRef: {fieldPath: metadata.name}
                - name: POD_NAMESPACE
                  valueFrom:
                    fieldRef: {fieldPath: metadata.namespace}
              resources:
                # Equal, so that a pod in the Guaranteed class stays in it.
                requests: {cpu: 50m, memory: 64Mi}
                limits: {cpu: 50m, memory: 64Mi}
              securityContext:
                # The user that fdbserver runs as.
                runAsUser: 4059
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              volumeMounts:
                - {name: data, mountPath: /var/fdb/data, readOnly: true}
