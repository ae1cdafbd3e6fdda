# The daemons of all volumes on a node run in this pod, and end with it.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: shardfs-mounter
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: shardfs-mounter}
  # Delete a node's pod once the node is drained.
  updateStrategy: {type: OnDelete}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shardfs-mounter}
    spec:
      serviceAccountName: shardfs-mounter
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      # Variables such as SHARDFS_MEMORY must not come from the names of services.
      enableServiceLinks: false
      # The pod's first process then reaps the daemons that have exited.
      shareProcessNamespace: true
      containers:
        # It has no liveness probe and no memory limit, since a restart would end every mount on the node.
        - name: mounter
          image: shardfs
          imagePullPolicy: IfNotPresent
          args: [mounter, --state-dir=/var/lib/shardfs-csi]
          env:
            - {name: SHARDFS_MEMORY, value: 1GiB}
          resources:
            requests: {cpu: 500m, memory: 1280Mi}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: state, mountPath: /var/lib/shardfs-csi, mountPropagation: Bidirectional}
      volumes:
        - name: state
          hostPath: {path: /var/lib/shardfs-csi, type: DirectoryOrCreate}
