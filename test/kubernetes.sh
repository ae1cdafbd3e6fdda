#!/bin/bash
# Runs a command beside a Kubernetes cluster of one node. Both are in namespaces of their own, for the
# network, mounts, processes and the host's name, so nothing is reachable from outside or is left behind.
#
# The cluster has two images: shardfs, with the files that the Containerfile puts in it, and busybox.
set -eu
cd "$(dirname "$0")/.."
cgroup=shardfs-kubernetes

if [ "${IN_KUBERNETES_NAMESPACES:-}" != 1 ]; then
	trap 'find /sys/fs/cgroup -depth -type d -path "*/$cgroup*" -exec rmdir {} + || :' EXIT
	IN_KUBERNETES_NAMESPACES=1 unshare --net --uts --mount --pid --fork --kill-child --mount-proc "$0" "$@"
	exit
fi

PATH=${SHARDFS_DEV_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/shardfs-dev}/kubernetes/bin:$PATH
state=/run/cluster
address=10.99.0.1 # the API server will not advertise 127.0.0.1

# await COMMAND... repeats a command until it succeeds, for two minutes at most.
await() {
	local end=$((SECONDS + 120))
	while ((SECONDS < end)); do
		"$@" >$state/await.log 2>&1 && return
		sleep 0.5
	done
	echo "gave up on: $*" >&2
	tail -n 15 $state/*.log >&2
	exit 1
}

start() { "$@" >"$state/$1.log" 2>&1 & }

prepare_machine() {
	hostname node
	ip link set lo up
	ip address add $address/32 dev lo
	for dir in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 none $dir; done
	mount --make-rshared /
	mkdir -p $state/cni
	# Kubelet sets these for the whole machine unless they have its values, so it is shown copies.
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		copy=$(mktemp -p $state)
		echo "${setting#*=}" >"$copy"
		mount --bind "$copy" "/proc/sys/${setting%=*}"
	done
	for hierarchy in /sys/fs/cgroup/*/cgroup.sane_behavior /sys/fs/cgroup/cgroup.controllers; do
		[ ! -e "$hierarchy" ] || mkdir -p "$(dirname "$hierarchy")/$cgroup"
	done
}

start_control_plane() {
	token=$(openssl rand -hex 16)
	echo "$token,admin,admin,system:masters" >$state/tokens.csv
	openssl genrsa -out $state/accounts.key 2048 2>/dev/null
	start etcd --data-dir $state/etcd --unsafe-no-fsync
	# The watch cache needs a newer etcd than conda-forge has.
	start kube-apiserver --watch-cache=false --etcd-servers http://127.0.0.1:2379 --cert-dir $state --token-auth-file $state/tokens.csv \
		--authorization-mode RBAC --advertise-address $address --service-cluster-ip-range 10.98.0.0/24 --allow-privileged \
		--service-account-issuer test --service-account-key-file $state/accounts.key \
		--service-account-signing-key-file $state/accounts.key --kubelet-preferred-address-types InternalIP
	export KUBECONFIG=$state/kubeconfig KUBECACHEDIR=$state/kubectl
	{
		kubectl config set-cluster test --server https://$address:6443 --certificate-authority $state/apiserver.crt
		kubectl config set-credentials admin --token "$token"
		kubectl config set-context test --cluster test --user admin
		kubectl config use-context test
	} >/dev/null
	await kubectl get --raw /readyz
	start kube-controller-manager --kubeconfig $KUBECONFIG --leader-elect=false --secure-port 0
	start kube-scheduler --kubeconfig $KUBECONFIG --leader-elect=false --secure-port 0
}

# import_image NAME ENTRYPOINT FILE... makes an image with some static programs in /usr/bin.
import_image() {
	local name=$1 entrypoint=$2 dir
	shift 2
	dir=$(mktemp -d -p $state)
	install -D -t "$dir/root/usr/bin" "$@"
	tar -C "$dir/root" -cf "$dir/layer.tar" usr
	cat >"$dir/config.json" <<-END
		{"os": "linux", "architecture": "$(go env GOARCH)", "config": {"Env": ["PATH=/usr/bin"], "Entrypoint": $entrypoint},
		 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$dir/layer.tar" | cut -c -64)"]}}
	END
	echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$name:latest\"], \"Layers\": [\"layer.tar\"]}]" >"$dir/manifest.json"
	tar -C "$dir" -cf - config.json manifest.json layer.tar | ctr --namespace k8s.io images import --snapshotter native - >/dev/null
}

start_node() {
	cat >$state/cni/pods.conflist <<-END
		{"cniVersion": "0.4.0", "name": "pods", "plugins": [
		  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.97.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
	END
	cat >$state/containerd.toml <<-END
		version = 2
		disabled_plugins = ["io.containerd.internal.v1.opt"]
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "busybox:latest"
		restrict_oom_score_adj = true
		containerd.snapshotter = "native"
		cni.bin_dir = "/usr/lib/cni"
		cni.conf_dir = "$state/cni"
	END
	cat >$state/kubelet.yaml <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
		authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
		authorization: {mode: AlwaysAllow}
		cgroupRoot: /$cgroup
		failCgroupV1: false
		failSwapOn: false
		localStorageCapacityIsolation: false
		makeIPTablesUtilChains: false
		oomScoreAdj: 0
		resolvConf: ""
		volumePluginDir: $state/volume-plugins
	END
	start containerd --config $state/containerd.toml
	await ctr version
	import_image shardfs '["shardfs-csi"]' bin/shardfs bin/shardfs-csi
	# As a pod's first process, this shell reaps orphans.
	import_image busybox '["busybox", "sh", "-c", "trap exit TERM; while :; do sleep 1000 & wait; done"]' /bin/busybox
	start kubelet --kubeconfig $KUBECONFIG --config $state/kubelet.yaml --node-ip $address
	await kubectl wait --for condition=Ready node/node --timeout 1s
	await kubectl get serviceaccount default
}

prepare_machine
start_control_plane
start_node
"$@"
