# A dataset as a PersistentVolume, and an unprivileged job that reads one epoch of it.
# It needs a secret named datasets, as docs/kubernetes.md shows.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: train
spec:
  capacity: {storage: 1Ti} # Kubernetes needs one, and shardfs ignores it
  accessModes: [ReadOnlyMany]
  claimRef: {namespace: default, name: train}
  csi:
    driver: shardfs.csi
    volumeHandle: train # any name that no other PersistentVolume has
    readOnly: true
    nodePublishSecretRef: {namespace: default, name: datasets}
    volumeAttributes:
      shards: s3://data/train/
      view: classes
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {namespace: default, name: train}
spec:
  accessModes: [ReadOnlyMany]
  storageClassName: ""
  volumeName: train
  resources:
    requests: {storage: 1Ti}
---
apiVersion: batch/v1
kind: Job
metadata: {namespace: default, name: train}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: train
          image: pytorch/pytorch
          imagePullPolicy: IfNotPresent
          command:
            - python
            - -c
            - |
              from torch.utils.data import DataLoader
              from torchvision import datasets, transforms

              prepare = transforms.Compose([transforms.RandomResizedCrop(224), transforms.ToTensor()])
              loader = DataLoader(datasets.ImageFolder("/data", prepare), batch_size=64, shuffle=True, num_workers=4)
              print(sum(len(labels) for images, labels in loader), "samples")
          env:
            - {name: USER, value: trainer} # PyTorch asks for the user's name
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: train, readOnly: true}
        - name: shm # the workers hand their batches over through it
          emptyDir: {medium: Memory}
