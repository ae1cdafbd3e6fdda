#!/bin/sh
# Installs shardfs, or with -u removes it.
#
#   packaging/install.sh [-u] DESTDIR PREFIX [BINARY]
#
# bin/shardfs writes the manual page and the completions, so BINARY may be for another machine.
set -eu
cd "$(dirname "$0")/.."
remove=false
if [ "$1" = -u ]; then remove=true && shift; fi
destdir=$1 prefix=${2%/} binary=${3:-bin/shardfs}

# put MODE PATH COMMAND... installs what a command prints.
put() {
	mode=$1 path=$destdir$prefix/$2
	shift 2
	if $remove; then
		rm -f "$path"
		return
	fi
	(umask 022 && mkdir -p "$(dirname "$path")")
	"$@" >"$path.new"
	chmod "$mode" "$path.new"
	mv "$path.new" "$path"
}

manual() { bin/shardfs man | gzip -9n; }
unit() { awk -v program="$prefix/bin/shardfs" '/^ExecStart=/ { $1 = "ExecStart=\"" program "\"" } 1' packaging/shardfs@.service; }

put 755 bin/shardfs cat "$binary"
put 644 share/man/man1/shardfs.1.gz manual
put 644 share/bash-completion/completions/shardfs bin/shardfs completion bash
put 644 share/fish/vendor_completions.d/shardfs.fish bin/shardfs completion fish
put 644 "share/zsh/$([ "$prefix" = /usr ] && echo vendor-completions || echo site-functions)/_shardfs" bin/shardfs completion zsh
put 644 lib/systemd/system/shardfs@.service unit
for page in README.md docs/*; do
	put 644 "share/doc/shardfs/$page" cat "$page"
done

# mount(8) looks for helpers in /sbin alone, which is no place for a user's own copy.
case $prefix in /usr | /usr/local) ;; *) exit 0 ;; esac
for helper in mount.shardfs mount.fuse.shardfs; do
	if $remove; then
		rm -f "$destdir/sbin/$helper"
	elif (umask 022 && mkdir -p "$destdir/sbin") && [ -w "$destdir/sbin" ]; then
		ln -sf "$prefix/bin/shardfs" "$destdir/sbin/$helper"
	else
		echo "left out /sbin/$helper, which only root can write" >&2
	fi
done
