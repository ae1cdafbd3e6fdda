#!/usr/bin/env bash
# Installs what the demo, the tests or the benchmarks need, and nothing that is there already.
#
#   test/tools.sh demo|test|slurm|kubernetes|bench
#
# What cannot be had is reported and left out: the tests that need it skip, or fail under CI=true.
set -euo pipefail

dev=${SHARDFS_DEV_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/shardfs-dev}
golangci_lint=2.12.2
fake_gcs=v1.56.1
azurite=3.35.0
csi_sanity=v5.6.0
apidiff=v0.0.0-20261211212107-2c960c75c82f

say() { echo "tools: $*" >&2; }

# debian PACKAGE... installs system packages.
debian() {
	local missing=() as_root=() package
	if ! command -v apt-get >/dev/null; then
		say "there is no apt-get; install these by hand if a test asks for them: $*"
		return
	fi
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	((EUID == 0)) || as_root=(sudo)
	say "installing ${missing[*]}"
	"${as_root[@]}" apt-get update -qq || say "could not update the package lists"
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null ||
		say "could not install ${missing[*]}"
}

# conda NAME PACKAGE... makes the environment $dev/NAME from conda-forge, again if its list changed.
conda() {
	local prefix=$dev/$1
	shift
	[[ $(cat "$prefix/.packages" 2>/dev/null) == "$*" ]] && return
	say "installing $* in $prefix"
	rm -rf "$prefix"
	if micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"; then
		echo "$*" >"$prefix/.packages"
	else
		say "could not install $*"
	fi
}

# go_install NAME PACKAGE@VERSION builds a program into $dev/NAME/bin. It uses the Makefile's
# settings, so that the standard library is compiled only once.
go_install() {
	GOBIN=$dev/$1/bin CGO_ENABLED=0 go install -trimpath "$2" || say "could not build $2"
}

pytorch() {
	if command -v micromamba >/dev/null; then
		conda torch python=3.12 pytorch-cpu 'torchvision=*=cpu*' webdataset timm open-clip-torch pandas accelerate pytorch-lightning protobuf ruff mypy
	else
		say "micromamba is not on PATH; using Debian's PyTorch, which comes without webdataset and ruff"
		debian python3-torchvision mypy
	fi
}

minio() {
	if command -v micromamba >/dev/null; then
		conda minio minio-server
	else
		say "micromamba is not on PATH; the tests of S3 need minio on PATH"
	fi
}

emulators() {
	if ! grep -qF "$fake_gcs" <(go version -m "$dev/gcs/bin/fake-gcs-server" 2>/dev/null); then
		say "building fake-gcs-server"
		go_install gcs "github.com/fsouza/fake-gcs-server@$fake_gcs"
	fi
	if ! grep -qsF "\"version\": \"$azurite\"" "$dev/azurite/lib/node_modules/azurite/package.json"; then
		command -v npm >/dev/null || debian npm
		say "installing Azurite"
		npm install --global --prefix "$dev/azurite" --ignore-scripts --no-audit --no-fund --loglevel error "azurite@$azurite" >/dev/null ||
			say "could not install Azurite"
	fi
}

sanity_checker() {
	grep -qF "$csi_sanity" <(go version -m "$dev/csi-sanity/bin/csi-sanity" 2>/dev/null) && return
	say "building csi-sanity"
	go_install csi-sanity "github.com/kubernetes-csi/csi-test/v5/cmd/csi-sanity@$csi_sanity"
}

linter() {
	if command -v micromamba >/dev/null; then
		conda lint "golangci-lint=$golangci_lint"
	elif [[ $("$dev/lint/bin/golangci-lint" version --short 2>/dev/null) != "$golangci_lint" ]]; then
		say "building golangci-lint $golangci_lint"
		go_install lint "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_lint"
	fi
}

api_checker() {
	grep -qF "$apidiff" <(go version -m "$dev/apidiff/bin/apidiff" 2>/dev/null) && return
	say "building apidiff"
	go_install apidiff "golang.org/x/exp/cmd/apidiff@$apidiff"
}

case ${1:-} in
demo)
	# Root mounts without the helper.
	((EUID == 0)) || command -v fusermount3 >/dev/null || debian fuse3
	;;
test)
	linter
	api_checker
	debian fuse3 gcc libc6-dev libarchive-tools rsync dataset-fashion-mnist nginx-light pigz zstd tabix xz-utils bzip2 zip man-db systemd git strace qemu-user
	{ emulators && sanity_checker; } &
	pytorch
	minio
	wait
	;;
slurm)
	debian fuse3 slurmctld slurmd slurm-client munge iproute2
	;;
kubernetes)
	debian containerd runc containernetworking-plugins busybox-static iproute2 openssl
	conda kubernetes kubernetes-server kubernetes-node kubernetes-client etcd
	pytorch
	minio
	;;
bench)
	debian file fuse3 squashfuse squashfs-tools curl pigz zstd dataset-fashion-mnist
	pytorch
	if command -v micromamba >/dev/null; then
		conda ratarmount ratarmount fsspec aiohttp requests
		conda python3.14 python=3.14
	else
		say "micromamba is not on PATH; the benchmarks need ratarmount and python3.14 on PATH"
	fi
	;;
*)
	echo "usage: $0 demo|test|slurm|kubernetes|bench" >&2
	exit 2
	;;
esac
