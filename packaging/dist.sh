#!/bin/sh
# Writes a tar.gz and a .deb for each architecture. It needs bin/shardfs, and dpkg-deb.
#
#   packaging/dist.sh OUTDIR VERSION ARCH...
set -eu
cd "$(dirname "$0")/.."
out=$1 version=$2
shift 2
# Debian's versions start with a digit, and must rise from one commit to the next.
case ${version#v} in
[0-9]*.*) number=$(echo "${version#v}" | tr - +) ;;
*) number=0.0+git$(git rev-list --count HEAD 2>/dev/null || echo 0).$(echo "$version" | tr - .) ;;
esac
export SOURCE_DATE_EPOCH="${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
umask 022
mkdir -p "$out"

for arch; do
	CGO_ENABLED=0 GOOS=linux GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$stage/shardfs" ./cmd/shardfs

	name=shardfs-$number-linux-$arch
	packaging/install.sh "$stage/tar" /usr/local "$stage/shardfs"
	mv "$stage/tar/usr/local" "$stage/$name"
	tar --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -C "$stage" -cf "$stage/all.tar" "$name"
	gzip -n <"$stage/all.tar" >"$out/$name.tar.gz"

	root=$stage/$arch
	packaging/install.sh "$root" /usr "$stage/shardfs"
	mkdir -p "$root/DEBIAN" "$root/etc/shardfs"
	cat >"$root/DEBIAN/control" <<-END
		Package: shardfs
		Version: $number
		Architecture: $arch
		Maintainer: The shardfs developers
		Installed-Size: $(du -sk --apparent-size "$root" | cut -f 1)
		Recommends: fuse3
		Section: utils
		Priority: optional
		Description: mount packed tar shards as a read-only tree of samples
		 A loader that opens one file for each sample gets the throughput of one that
		 streams shards, from a local disk, a network filesystem, a web server or an object store.
	END
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/shardfs_${number}_$arch.deb" >/dev/null
	echo "$out/$name.tar.gz"
	echo "$out/shardfs_${number}_$arch.deb"
done
