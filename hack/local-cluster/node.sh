#!/usr/bin/env bash
# The first process of the cluster that ../local-cluster.sh starts in new namespaces.
set -euo pipefail
[[ $$ == 1 ]] || { echo "node.sh rearranges its mounts and network; run hack/local-cluster.sh up" >&2 && exit 1; }

config=$(dirname "$0") state=$1
node=ringshard address=10.244.0.1 pki=$state/pki
cd "$state"

# /proc is still the outer one, so this is the id by which the outside knows this process.
read -r outer_pid _ </proc/self/stat
echo "$outer_pid" >pid

isolate_files() {
  local cgroups mountpoint type options dir setting
  cgroups=$(awk '$3 ~ /^cgroup2?$/ && $2 ~ "^/sys/fs/cgroup" {print $2, $3, $4}' /proc/mounts)
  mount -t proc proc /proc
  umount --recursive --lazy /sys
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r mountpoint type options; do
    mkdir -p "$mountpoint"
    mount -t "$type" -o "$options" "$type" "$mountpoint"
  done <<<"$cgroups"

  mount -t tmpfs tmpfs /run
  for dir in lib log; do
    mkdir -p "$dir"
    mount --bind "$dir" "/var/$dir"
  done

  # The kubelet insists on these settings, which belong to the whole machine. Show it plain files.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"/run/${setting//[\/=]/-}"
    mount --bind "/run/${setting//[\/=]/-}" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /
}

make_network() {
  echo "$node" >/proc/sys/kernel/hostname
  ip link set lo up
  # Left alone, a bridge changes its MAC address as pods come and go.
  ip link add cni0 address 02:00:0a:f4:00:01 type bridge
  ip address add "$address/24" dev cni0
  ip link set cni0 up
  ip route add 10.96.0.0/24 dev cni0
  echo 1 >/proc/sys/net/ipv4/ip_forward
  echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
  mkdir /run/cni
  cp "$config/bridge.conflist" /run/cni/
}

make_credentials() {
  cat >kubeadm.yaml <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $address}
nodeRegistration: {name: $node, criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version --output short | grep -oE '^v[0-9.]+')
certificatesDir: "$pki"
encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: 10.96.0.0/24}
YAML
  kubeadm init phase certs all --config kubeadm.yaml
  kubeadm init phase kubeconfig all --config kubeadm.yaml --kubeconfig-dir .
  export KUBECONFIG=$state/super-admin.conf
}

start() { "$@" >"log/$1.log" 2>&1 & }

await() {
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < 300)) || { echo "timed out waiting for: $*" && exit 1; }
    sleep 0.5
  done
}

isolate_files
make_network
make_credentials

start containerd --config "$config/containerd.toml"
start etcd --data-dir /var/lib/etcd --unsafe-no-fsync --log-level warn
start kube-apiserver --advertise-address $address --etcd-servers http://127.0.0.1:2379 \
  --service-cluster-ip-range 10.96.0.0/24 --authorization-mode Node,RBAC \
  --enable-admission-plugins OwnerReferencesPermissionEnforcement \
  --client-ca-file "$pki/ca.crt" --tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" \
  --service-account-issuer https://kubernetes.default.svc --service-account-key-file "$pki/sa.pub" \
  --service-account-signing-key-file "$pki/sa.key" --kubelet-preferred-address-types InternalIP \
  --kubelet-client-certificate "$pki/apiserver-kubelet-client.crt" --kubelet-client-key "$pki/apiserver-kubelet-client.key"
await kubectl get --raw /readyz
kubectl create clusterrolebinding admins --clusterrole cluster-admin --group kubeadm:cluster-admins
kubectl create clusterrolebinding kubelet-client --clusterrole system:kubelet-api-admin --user kube-apiserver-kubelet-client

start kube-controller-manager --kubeconfig controller-manager.conf --leader-elect=false --secure-port 0 \
  --use-service-account-credentials --root-ca-file "$pki/ca.crt" --service-account-private-key-file "$pki/sa.key"
start kube-scheduler --kubeconfig scheduler.conf --leader-elect=false --secure-port 0
cp "$pki/ca.crt" /run/ca.crt
start kubelet --config "$config/kubelet.yaml" --kubeconfig kubelet.conf --node-ip $address
start kube-proxy --kubeconfig admin.conf --proxy-mode iptables --cluster-cidr 10.244.0.0/24 \
  --conntrack-max-per-core 0 --oom-score-adj 0
await kubectl wait --for condition=Ready "node/$node"
await kubectl get serviceaccount default
touch ready
wait
