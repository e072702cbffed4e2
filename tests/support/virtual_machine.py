"""This machine's own programs on Debian's kernel with cgroup v2 and systemd, emulated by QEMU.

The guest sees this machine's files read-only, under a layer of its own in memory. It has no network.
"""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.support.needs import need

MODULES = ["fs/9p", "fs/fscache", "fs/netfs", "fs/overlayfs", "drivers/virtio", "drivers/net/veth.ko"]
MODULES += ["net/9p", "net/802", "net/llc", "net/bridge", "net/netfilter", "net/ipv4/netfilter", "net/xfrm"]
MODULES += ["net/ipv6/netfilter", "lib", "crypto/crc32c_generic.ko"]
INIT = """#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
mkdir /proc /host /changes /new
mount -t proc proc /proc
modprobe -a virtio_pci 9pnet_virtio 9p overlay crc32c_generic
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t tmpfs tmpfs /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work overlay /new
mkdir -p /new/lib/modules /new/guest /new/etc/systemd/system
cp -r /lib/modules/* /new/lib/modules
cp /bin/busybox /new/guest/modprobe
echo /guest/modprobe > /proc/sys/kernel/modprobe
cp /script /new/guest
cp /guest.service /new/etc/systemd/system
rm -f /new/.dockerenv /new/etc/docker/daemon.json
mount -t tmpfs tmpfs /new/run
umount /proc
exec switch_root /new /lib/systemd/systemd --unit=guest.service
"""
SERVICE = """[Unit]
DefaultDependencies=no
[Service]
Type=oneshot
ExecStart=/bin/sh /guest/script
ExecStopPost=/bin/sh -c "echo o > /proc/sysrq-trigger"
StandardOutput=tty
TTYPath=/dev/ttyS0
TasksMax=infinity
"""
SCRIPT = """export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/guest
mkdir /guest/memory && mount -t tmpfs -o mode=1777 tmpfs /guest/memory
export TMPDIR=/guest/memory
/guest/modprobe -a bridge br_netfilter veth
printf 'version = 2\\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]' > /guest/containerd.toml
# Apart, since dockerd gives up on a containerd of its own that starts as slowly as this.
containerd --config /guest/containerd.toml --root /guest/memory/containerd --log-level error &
until [ -S /run/containerd/containerd.sock ]; do kill -0 $! || exit; sleep 1; done
dockerd --containerd /run/containerd/containerd.sock --data-root /guest/memory/docker --log-level error &
until curl -sf --unix-socket /run/docker.sock localhost/_ping; do kill -0 $! || exit; sleep 3; done
cd {folder} && {command}
"""


def run_in_guest(command, *, cwd, scratch, seconds):
    """Boots, starts Docker and runs `command`. Returns all that the console showed."""
    tools = ["qemu-system-x86_64", "apt-get", "dockerd", "curl", "/lib/systemd/systemd"]
    need("QEMU, apt, dockerd, curl and systemd", all(map(shutil.which, tools)), "see CONTRIBUTING.md")
    packages = _unpacked_packages(scratch)
    script = SCRIPT.format(folder=shlex.quote(str(cwd)), command=shlex.join(map(str, command)))
    share = "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"
    qemu = [
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", "2G", "-nic", "none"),
        *("-display", "none", "-serial", f"file:{scratch}/console", "-no-reboot", "-virtfs", share),
        *("-kernel", next(packages.glob("boot/vmlinuz-*")), "-initrd", _initramfs(packages, scratch, script)),
        *("-append", "console=ttyS0 quiet panic=-1 mitigations=off apparmor=0"),
    ]
    subprocess.run(qemu, check=True, timeout=seconds, stdin=subprocess.DEVNULL)
    return (scratch / "console").read_text(errors="replace")


def _unpacked_packages(scratch):
    needs = subprocess.run(["apt-cache", "depends", "linux-image-amd64"], capture_output=True, text=True)
    kernel = re.search(r"Depends: (linux-image-\S+)", needs.stdout)
    need("Debian's package lists", kernel, "run apt-get update, on Debian")
    subprocess.run(["apt-get", "download", "-qq", kernel[1], "busybox-static"], cwd=scratch, check=True)
    for package in scratch.glob("*.deb"):
        subprocess.run(["dpkg", "--extract", package, scratch / "packages"], check=True)
    return scratch / "packages"


def _initramfs(packages, scratch, script):
    root = scratch / "initramfs"
    (root / "bin").mkdir(parents=True)
    busybox = shutil.copy(next(packages.glob("**/bin/busybox")), root / "bin")
    modules = next(packages.glob("**/lib/modules/*"))
    target = root / "lib/modules" / modules.name
    target.mkdir(parents=True)
    wanted = [found.relative_to(modules) for each in MODULES for found in modules.glob(f"kernel/{each}*")]
    subprocess.run(["cp", "-r", "--parents", *wanted, target], cwd=modules, check=True)
    subprocess.run([busybox, "depmod", "-b", root, modules.name], check=True)
    for name, text in {"init": INIT, "guest.service": SERVICE, "script": script}.items():
        (root / name).write_text(text)
    (root / "init").chmod(0o755)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    with Path(f"{root}.cpio").open("wb") as archive:
        cpio = [busybox, "cpio", "-o", "-H", "newc"]
        subprocess.run(cpio, cwd=root, input=names.encode(), stdout=archive, check=True)
    return archive.name
