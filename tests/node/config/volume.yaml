---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: NAME
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  # Not hostPath, to which a pod's fsGroup does not apply.
  local: {path: /var/lib/volumes/NAME}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/hostname, operator: Exists}
