#!/bin/sh
# Usage: cluster.sh DIR PATCHBAY
# Starts a Kubernetes cluster of one node, with the image localhost/patchbay:test
# and an admin's DIR/kubeconfig. It must run in network, mount and process
# namespaces of its own, and the cluster ends with them.
set -eu
[ "$(grep -c : /proc/net/dev)" = "$(grep -cE '^ *(lo|sit0|tunl0|ip6tnl0|gre0|gretap0|erspan0|ip_vti0|ip6_vti0|ip6gre0):' /proc/net/dev)" ] ||
	{ echo "This is not a network namespace of its own." >&2 && exit 1; }
cd "$1"
dir=$PWD node=10.9.0.1

busybox ip link set lo up
busybox ip address add $node/32 dev lo
for path in /run /var/log /opt /var/lib; do
	[ -d $path ] && mount -t tmpfs tmpfs $path
done
mount --make-rshared /

# The kubelet sets these for the whole machine, unless they already read so.
mount --bind -o ro /proc/sys /proc/sys
[ ! -w /proc/sys/kernel/panic ] || { echo "Cannot make /proc/sys read-only." >&2 && exit 1; }
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	[ -e "/proc/sys/${setting%=*}" ] || continue
	file=$(mktemp -p .)
	echo "${setting#*=}" >"$file"
	mount --bind "$file" "/proc/sys/${setting%=*}"
done

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
	-subj /CN=admin/O=system:masters -addext subjectAltName=IP:$node 2>openssl.log
echo 'admin-token,admin,1,system:masters' >tokens.csv
cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "https://$node:6443", certificate-authority: cert.pem}}]
users: [{name: test, user: {token: admin-token}}]
contexts: [{name: test, context: {cluster: test, user: test, namespace: patchbay}}]
END
etcd --data-dir /run/etcd --unsafe-no-fsync >etcd.log 2>&1 &
kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=$node --advertise-address=$node \
	--tls-cert-file=cert.pem --tls-private-key-file=key.pem --token-auth-file=tokens.csv --authorization-mode=RBAC \
	--service-account-key-file=cert.pem --service-account-signing-key-file=key.pem --service-account-issuer=https://localhost \
	--service-cluster-ip-range=10.0.0.0/24 --kubelet-preferred-address-types=InternalIP \
	--enable-priority-and-fairness=false --watch-cache=false >apiserver.log 2>&1 &
apiserver=$!

cat >containerd.toml <<END
version = 2
root = "$dir/containerd"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:test"
  restrict_oom_score_adj = true
  disable_apparmor = true
  containerd.snapshotter = "native"
END
containerd --config containerd.toml >containerd.log 2>&1 &

mkdir -p rootfs/bin rootfs/tmp
chmod 1777 rootfs/tmp
cp "$(command -v busybox)" rootfs/bin/
for library in $(ldd rootfs/bin/busybox 2>/dev/null | grep -o '/[^ ]*'); do cp --parents -L "$library" rootfs; done
for applet in $(busybox --list); do [ -e "rootfs/bin/$applet" ] || ln -s busybox "rootfs/bin/$applet"; done
# image NAME ENTRYPOINT loads what is in rootfs.
image() {
	tar -C rootfs -cf layer.tar .
	printf '{"os": "linux", "architecture": "%s", "config": {"Env": ["PATH=/bin"], "Entrypoint": %s}, "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' \
		"$(go env GOARCH)" "$2" "$(sha256sum <layer.tar | cut -d' ' -f1)" >config.json
	printf '[{"Config": "config.json", "RepoTags": ["localhost/%s:test"], "Layers": ["layer.tar"]}]' "$1" >manifest.json
	tar -c manifest.json config.json layer.tar | ctr --connect-timeout 60s -n k8s.io images import --snapshotter native -
}
image pause '["sleep", "86400"]'
cp "$2" rootfs/bin/patchbay
cp "$(command -v git)" rootfs/bin/
for library in $(ldd rootfs/bin/git | grep -o '/[^ ]*'); do cp --parents -L "$library" rootfs; done
image patchbay '["patchbay"]'

until curl -fs --noproxy '*' --cacert cert.pem -H 'Authorization: Bearer admin-token' https://$node:6443/readyz; do
	kill -0 $apiserver
	sleep 0.5
done
kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --root-ca-file=cert.pem \
	--flex-volume-plugin-dir="$dir/plugins" --pvclaimbinder-sync-period=1s \
	--controllers=deployment,replicaset,serviceaccount,root-ca-cert-publisher,persistentvolume-binder,pvc-protection >controllers.log 2>&1 &
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: $dir/plugins
END
kubelet --config kubelet.yaml --kubeconfig kubeconfig --hostname-override node --node-ip $node \
	--root-dir "$dir/kubelet" --cert-dir "$dir/kubelet" >kubelet.log 2>&1 &
