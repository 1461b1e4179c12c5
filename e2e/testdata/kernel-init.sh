#!/bin/sh
# The first process of the machine that TestStockKernel boots.
export PATH=/bin

# A process cannot leave an initramfs by pivot_root, so everything moves to a tmpfs first.
if [ "${1:-}" != switched ]; then
	/bin/busybox --install -s /bin
	mkdir /new
	mount -t tmpfs -o mode=755 root /new
	cp -a /bin /etc /init /lib /lib64 /new/
	exec switch_root /new /init switched
fi

mkdir -p /proc /sys /dev /tmp /home/user
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
mkdir -p /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s /proc/self/fd/1 /dev/stdout
chmod 1777 /tmp
chown user:user /home/user
ip link set lo up

# Ubuntu lets a process trace only its descendants.
echo 1 >/proc/sys/kernel/yama/ptrace_scope

# This delegates a cgroup to the user, as systemd does for a user's services.
cd /sys/fs/cgroup
echo "+memory +cpu +pids" >cgroup.subtree_control
mkdir -p user/service
chown -R user:user user
echo $$ >user/service/cgroup.procs

for layer in namespaces landlock; do
	[ $layer = namespaces ] || echo 0 >/proc/sys/user/max_user_namespaces
	su user -c "cd && sh -e /etc/kernel-user.sh $layer"
	echo "$layer ended with $?"
done
poweroff -f
