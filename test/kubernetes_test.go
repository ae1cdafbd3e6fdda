package test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"shardfs/test/internal/tools"
)

var inCluster = flag.Bool("kubernetes", false, "run TestKubernetes, which test/kubernetes.sh must have given a cluster")

// The mounter shares the node's network, to reach MinIO on loopback.
const clusterOverlay = `
resources: [base]
patches:
  - target: {name: shardfs-mounter, kind: DaemonSet}
    patch: '- {op: add, path: /spec/template/spec/hostNetwork, value: true}'
  - target: {name: shardfs-csi, kind: DaemonSet}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --inline-allow=s3://data/train}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: '--inline-allow=%s'}
`

// The job has no image with PyTorch, and so borrows this machine's, with its C library.
const jobOverlay = `
resources: [job.yaml]
images: [{name: pytorch/pytorch, newName: busybox}]
patches:
  - patch: |
      apiVersion: batch/v1
      kind: Job
      metadata: {namespace: default, name: train}
      spec:
        template:
          spec:
            containers:
              - name: train
                env: [{name: PATH, value: '%[1]s/bin'}]
                volumeMounts:
                  - {name: torch, mountPath: '%[1]s'}
                  - {name: lib, mountPath: /lib}
                  - {name: lib64, mountPath: /lib64}
                  - {name: tmp, mountPath: /tmp}
            volumes:
              - {name: torch, hostPath: {path: '%[1]s'}}
              - {name: lib, hostPath: {path: /lib}}
              - {name: lib64, hostPath: {path: /lib64}}
              - {name: tmp, emptyDir: {}}
`

func TestKubernetes(t *testing.T) {
	if !*inCluster {
		t.Skip("make kubernetes runs it")
	}
	server, shards := startMinIO(t), pictureShards(t)
	server.upload(shards, "train/")
	server.upload(shards, "private/")
	torch := filepath.Dir(filepath.Dir(needPython(t, "torchvision")))
	manifests := filepath.Join(tools.Checkout(), "packaging/kubernetes")
	home := directoryOf(t, map[string][]byte{
		"kustomization.yaml":     fmt.Appendf(nil, clusterOverlay, server.url),
		"job/kustomization.yaml": fmt.Appendf(nil, jobOverlay, torch),
		"job/job.yaml":           readFile(t, manifests+"/examples/job.yaml"),
		"pod.yaml":               []byte(exampleText(t, "kubernetes.md", "Inline volumes", "yaml")),
	})
	check(t, os.CopyFS(home+"/base", os.DirFS(manifests)))
	kubectl := func(script string) string { return shell(t, `cd "$1"; `+script, home) }
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(kubectl(`kubectl get pods,events -A; kubectl logs -n shardfs ds/shardfs-csi || :; kubectl logs job/train || :`))
		}
	})
	mounts := func() string { return kubectl(`ls /var/lib/shardfs-csi/mounts | wc -l`) }
	awaitPlugin := `kubectl rollout status -n shardfs ds/shardfs-csi --timeout 3m`
	t.Log(kubectl(`kubectl get node -o wide; kubectl apply -k .; ` + awaitPlugin))
	kubectl(`kubectl create secret generic datasets --from-literal AWS_ENDPOINT_URL=` + server.url +
		` --from-literal AWS_ACCESS_KEY_ID=` + accessKey + ` --from-literal AWS_SECRET_ACCESS_KEY=` + secretKey)

	kubectl(`kubectl apply -k job; kubectl wait --for condition=Complete job/train --timeout 3m`)
	mentions(t, kubectl(`kubectl logs job/train`), "301 samples")
	eventually(t, "the job's mount has gone", func() bool { return mounts() == "0" })

	kubectl(`kubectl apply -f pod.yaml; sed 's/name: look$/name: second/' pod.yaml | kubectl apply -f -
		sed 's/name: look$/name: refused/; s,data/train,data/private,' pod.yaml | kubectl apply -f -
		kubectl wait --for condition=Ready pod/look pod/second --timeout 3m`)
	equal(t, "mounts of two pods", mounts(), "1")
	eventually(t, "the third pod is refused", func() bool {
		return strings.Contains(kubectl(`kubectl get events --field-selector involvedObject.name=refused`), "not allowed for an inline volume")
	})

	kubectl(`kubectl rollout restart -n shardfs ds/shardfs-csi; ` + awaitPlugin)
	equal(t, "a label after an upgrade", kubectl(`kubectl exec look -- busybox cat /data/files/14.cls`), "1")
	kubectl(`kubectl delete pod look refused`)
	equal(t, "a label after the first pod has left", kubectl(`kubectl exec second -- busybox cat /data/files/215.cls`), "7")
	kubectl(`kubectl delete pod second`)
	eventually(t, "the last mount has gone", func() bool { return mounts() == "0" })

	kubectl(`kubectl apply --dry-run=server -f - <<'END'` + "\n" + exampleText(t, "indexing.md", "Kubernetes", "yaml") + "END")
}
