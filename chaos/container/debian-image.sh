#!/bin/sh
# Builds a server image from Debian's packages, for machines that cannot pull one.
# Needs root, debootstrap and Docker. ROOTS names a directory that keeps the file trees between runs.
set -eu
[ $# -eq 3 ] || { echo "usage: $0 IMAGE SUITE PACKAGE   (for example: resicache-valkey:8 trixie valkey-server)" >&2; exit 2; }
image=$1 suite=$2 package=$3

if [ -z "${ROOTS:-}" ]; then
	ROOTS=$(mktemp -d)
	trap 'rm -rf "$ROOTS"' EXIT
fi
root=$ROOTS/$suite
[ -x "$root/usr/bin/apt-get" ] || debootstrap --variant=minbase "$suite" "$root"
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" # installing must not start the server
chmod +x "$root/usr/sbin/policy-rc.d"
DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get install -y --no-install-recommends "$package"
tar -C "$root" --exclude=./var/cache/apt --exclude=./var/lib/apt --exclude=./usr/share/doc --exclude=./usr/share/locale -c . |
	docker import - "$image"
