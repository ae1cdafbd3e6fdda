#!/usr/bin/env bash
# Fails if a Go program that compiles against the latest release might not compile against
# this tree. It covers every package outside internal/.
set -euo pipefail
cd "$(dirname "$0")/.."

release=64a732d

dev=${SHARDFS_DEV_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/shardfs-dev}
PATH=$dev/apidiff/bin:$PATH

if ! command -v apidiff >/dev/null; then
	echo "skipped the API check: apidiff is not installed" >&2
	[[ ${CI:-} != true ]]
	exit
fi
if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
	echo "skipped the API check: this copy lacks the history up to release $release" >&2
	exit
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive "$release" | tar x -C "$work"
(cd "$work" && apidiff -m -w api shardfs)

echo "apidiff against $release"
if ! changes=$(apidiff -m -incompatible "$work/api" shardfs 2>"$work/log"); then
	cat "$work/log" >&2
	exit 1
fi
if [[ -n $changes ]]; then
	echo "$changes" >&2
	exit 1
fi
