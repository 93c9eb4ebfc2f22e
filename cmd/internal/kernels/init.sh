#!/bin/bash
# The first process of the machine that run.sh boots.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/home/tester
trap 'echo b >/proc/sysrq-trigger; sleep 9' EXIT
set -e
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mountpoint -q /dev || mount -t devtmpfs dev /dev
mkdir -p /dev/pts /dev/shm "$HOME"
mount -t devpts -o ptmxmode=666 devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
chmod 1777 /tmp /var/tmp
chown 1000:1000 "$HOME"
echo "tester:x:1000:1000::$HOME:/bin/sh" >>/etc/passwd
printf '127.0.0.1 localhost\n::1 localhost\n' >/etc/hosts
depmod 2>/dev/null # it misses the lists of the modules that were left out
ip link set lo up
# As systemd delegates a cgroup to a user.
cgroup=/sys/fs/cgroup
mount -t cgroup2 cgroup2 $cgroup
mkdir -p $cgroup/sbx-tests/suites
echo +memory +pids >$cgroup/cgroup.subtree_control
echo +memory +pids >$cgroup/sbx-tests/cgroup.subtree_control
echo $$ >$cgroup/sbx-tests/suites/cgroup.procs
chown -R 1000:1000 $cgroup/sbx-tests
echo 1 >/proc/sys/kernel/yama/ptrace_scope
export RAPID_CHECKS=3 # emulation is slow
ulimit -Hn 524288

echo "== $(uname -rm), ptrace_scope $(cat /proc/sys/kernel/yama/ptrace_scope)"
mapfile -t arguments < <(grep . /sbx/arguments)
setpriv --reuid 1000 --regid 1000 --clear-groups /sbx/suites.sh run /sbx "${arguments[@]}" </dev/null 2>&1 | cat
