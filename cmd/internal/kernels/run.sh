#!/usr/bin/env bash
# Runs the tests of the guarantees on one of Debian 12's kernels, under qemu with
# no network device, as an ordinary user, with Yama's ptrace_scope at 1.
#
#	run.sh 6.1|6.12 amd64|arm64 [SUITE[:REGEXP]...]
#
# The suites are those of suites.sh. It needs Debian 12's apt sources, e2fsprogs
# and qemu, and no root. What it downloads stays in $SBX_KERNELS.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
version=${1:?name a kernel: 6.1 or 6.12} arch=${2:?name a processor: amd64 or arm64}
shift 2
work=${SBX_KERNELS:-${XDG_CACHE_HOME:-$HOME/.cache}/sbx-kernels}/$arch
PATH=$PATH:/usr/sbin

case $version in
6.1 | 6.12) ;;
*) echo "unknown kernel $version: use 6.1 or 6.12" >&2 && exit 2 ;;
esac
case $arch in
amd64) qemu=(qemu-system-x86_64 -machine q35 -cpu max) console=ttyS0 ;;
arm64) qemu=(qemu-system-aarch64 -machine virt -cpu cortex-a72) console=ttyAMA0 ;;
*) echo "unknown processor $arch: use amd64 or arm64" >&2 && exit 2 ;;
esac

# apt keeps lists of its own here, and takes nothing for installed.
mkdir -p "$work"/{lists,archives}/partial "$work/empty"
: >"$work/status"
cat >"$work/apt.conf" <<END
APT::Architecture "$arch"; APT::Architectures { "$arch"; }; APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)"; Debug::NoLocking "true";
Dir::State::Lists "$work/lists"; Dir::State::status "$work/status"; Dir::Cache "$work";
END
if [[ -e /etc/apt/sources.list.d/debian.sources ]]; then
	echo "Dir::Etc::SourceList \"/etc/apt/sources.list.d/debian.sources\"; Dir::Etc::SourceParts \"$work/empty\";" >>"$work/apt.conf"
fi
export APT_CONFIG=$work/apt.conf

if [[ ! -d $work/root ]]; then
	apt-get update -qq
	apt-get install -qq --download-only base-files base-passwd bash dash coreutils diffutils findutils grep sed gawk \
		tar xz-utils util-linux mount libc-bin procps iproute2 kmod make git curl
	for deb in "$work"/archives/*.deb; do dpkg-deb -x "$deb" "$work/unpacking"; done
	cp "$work"/unpacking/usr/share/base-passwd/passwd.master "$work/unpacking/etc/passwd"
	cp "$work"/unpacking/usr/share/base-passwd/group.master "$work/unpacking/etc/group"
	ln -sf gawk "$work/unpacking/usr/bin/awk"
	rm -rf "$work"/unpacking/usr/share/{doc,man,locale,info}
	mv "$work/unpacking" "$work/root"
fi
if [[ ! -s $work/vmlinuz-$version ]]; then
	# The oldest on offer: a later one has fixes that users' kernels lack.
	package=$(apt-cache pkgnames "linux-image-$version." | grep -e "-cloud-$arch\$" | sort -V | sed -n 1p)
	(cd "$work" && apt-get download -qq "$package")
	# The broker asks sock_diag, which Debian builds as modules.
	dpkg-deb --fsys-tarfile "$work/$package"_*.deb | tar -xC "$work/root" --transform 's|usr/lib/|lib/|' --wildcards './boot/vmlinuz-*' '*_diag.ko*'
	mv "$work"/root/boot/vmlinuz-* "$work/vmlinuz-$version"
fi

cd "$here/../../.."
guest=$work/root/sbx
rm -rf "$guest"
GOARCH=$arch "$here/suites.sh" build "$guest" "$@"
cp "$here/init.sh" "$here/suites.sh" "$guest"
printf '%s\n' "$@" >"$guest/arguments"
chmod -R a+rX "$guest"
rm -f "$work/disk"
mkfs.ext4 -q -d "$work/root" "$work/disk" 4G

# The cloud kernels have NVMe and ext4 built in, so they need no initramfs.
nice "${qemu[@]}" -accel tcg -smp 2 -m 2G -nic none -nodefaults -display none -serial stdio -no-reboot \
	-drive "file=$work/disk,format=raw,if=none,id=disk,cache=unsafe" -device nvme,drive=disk,serial=sbx -kernel "$work/vmlinuz-$version" \
	-append "console=$console root=/dev/nvme0n1 rootwait rw init=/sbx/init.sh panic=-1 quiet mitigations=off" </dev/null | tee "$work/log-$version"
rm "$work/disk"
grep -q '^== every suite passed' "$work/log-$version"
