apiVersion: v1
kind: Namespace
metadata:
  name: shardfs
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# It has no role, since nothing here talks to the API server. Bind the node's cloud identity to it, if any.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shardfs-mounter
automountServiceAccountToken: false
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: shardfs.csi
spec:
  attachRequired: false
  # Kubelet then says which volumes are inline.
  podInfoOnMount: true
  # Otherwise kubelet would walk every file to change its group.
  fsGroupPolicy: None
  volumeLifecycleModes: [Persistent, Ephemeral]
