# This pod answers kubelet. It can be restarted or upgraded under running jobs.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: shardfs-csi
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: shardfs-csi}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shardfs-csi}
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: plugin
          image: shardfs
          imagePullPolicy: IfNotPresent
          args:
            - --endpoint=unix:///var/lib/kubelet/plugins/shardfs.csi/csi.sock
            - --registration-dir=/var/lib/kubelet/plugins_registry
            - --node-id=$(NODE)
            - --state-dir=/var/lib/shardfs-csi
            - --separate-mounter
            - --metrics-addr=0.0.0.0:9180
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: metrics, containerPort: 9180}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext: {privileged: true}
          # Each is at the same path as on the node, since kubelet and the plugin tell each other paths.
          volumeMounts:
            - {name: state, mountPath: /var/lib/shardfs-csi, mountPropagation: Bidirectional}
            - {name: pods, mountPath: /var/lib/kubelet/pods, mountPropagation: Bidirectional}
            - {name: socket, mountPath: /var/lib/kubelet/plugins/shardfs.csi}
            - {name: registry, mountPath: /var/lib/kubelet/plugins_registry}
      volumes:
        - name: state
          hostPath: {path: /var/lib/shardfs-csi, type: DirectoryOrCreate}
        - name: pods
          hostPath: {path: /var/lib/kubelet/pods, type: Directory}
        - name: socket
          hostPath: {path: /var/lib/kubelet/plugins/shardfs.csi, type: DirectoryOrCreate}
        - name: registry
          hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}
