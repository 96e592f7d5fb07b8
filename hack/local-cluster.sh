#!/usr/bin/env bash
# A one-node Kubernetes cluster that runs pods, made of plain processes, for a Linux machine with no
# container engine. It has its own network, mounts and process tree, and no route out.
#
#   up                start it
#   load IMAGE...     copy images to it from the store of `buildah`
#   exec COMMAND...   run a command in its network, with its KUBECONFIG and kubectl
#   down              stop it and remove its files
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd -P)
state=$root/bin/local-cluster
assets=$root/bin/k8s

fail() {
  echo "local-cluster: $*" >&2
  exit 1
}

# Prints the id of the cluster's first process. Its name tells it from a process that reused the id.
init_pid() {
  local pid
  pid=$(cat "$state/pid" 2>/dev/null) && grep -qaF "$root/hack/local-cluster/node.sh" "/proc/$pid/cmdline" 2>/dev/null && echo "$pid"
}

running() { init_pid || fail "no cluster is running; start one with: $0 up"; }

check_machine() {
  [[ $(uname -s) == Linux && $EUID == 0 ]] || fail "needs root on Linux; elsewhere, use kind"
  [[ ! $root =~ ^/(run|var/lib|var/log)/ ]] || fail "the cluster hides /run, /var/lib and /var/log; move the checkout out of them"
  [[ ! -e /sys/fs/cgroup/cgroup.controllers ]] || fail "needs cgroup v1; with v2, install Docker or Podman and use kind"
  local program
  for program in containerd ctr runc buildah iptables ip unshare nsenter /usr/lib/cni/bridge; do
    command -v "$program" >/dev/null ||
      fail "$program is missing; on Debian: apt-get install containerd runc containernetworking-plugins buildah iptables iproute2"
  done
  [[ -x $assets/kubelet ]] || fail "$assets has no kubelet; put micromamba on the PATH, remove that directory and run: make setup-envtest"
}

# The kubelet treats the cgroup that it starts in as the root, so give it a new one.
make_cgroups() {
  local name=ringshard-cluster-$$ controllers path parent file
  while IFS=: read -r _ controllers path; do
    controllers=${controllers#name=}
    parent=/sys/fs/cgroup/${controllers:-unified}${path%/}
    [[ -d $parent ]] || continue
    mkdir "$parent/$name"
    echo "$parent/$name"
    for file in cpuset.cpus cpuset.mems; do
      if [[ -e $parent/$file ]]; then cat "$parent/$file" >"$parent/$name/$file"; fi
    done
  done </proc/self/cgroup
}

up() {
  check_machine
  if init_pid >/dev/null; then fail "a cluster is already running; stop it with: $0 down"; fi
  down
  mkdir -p "$state/log"
  chmod 700 "$state"
  trap 'tail -n 15 "$state"/log/*.log >&2; down' EXIT
  make_cgroups >"$state/cgroups"

  (
    while read -r cgroup; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done <"$state/cgroups"
    exec env -i PATH="$assets:$PATH" setsid unshare --net --mount --uts --ipc --cgroup --pid --fork --kill-child \
      "$root/hack/local-cluster/node.sh" "$state"
  ) </dev/null >"$state/log/node.log" 2>&1 &
  until [[ -e $state/ready ]]; do
    kill -0 $! 2>/dev/null || fail "the cluster did not start"
    sleep 0.5
  done

  CGO_ENABLED=0 go -C "$root" build -o "$state/pause/bin/image/pause" ./hack/pause
  buildah build --quiet --file "$root/Dockerfile" --build-arg BINARIES=prebuilt --build-arg BINARY=pause \
    --tag localhost/ringshard/pause:1 "$state/pause" >/dev/null
  load localhost/ringshard/pause:1
  trap - EXIT
  echo "The cluster is ready. Try: $0 exec kubectl get nodes"
}

load() {
  local pid image
  pid=$(running)
  for image; do
    rm -f "$state/image.tar"
    buildah push --quiet "$image" "docker-archive:$state/image.tar:$image"
    nsenter --target "$pid" --mount --pid --net ctr --namespace k8s.io images import "$state/image.tar" >/dev/null
  done
}

enter() {
  local pid
  pid=$(running)
  exec nsenter --target "$pid" --net env KUBECONFIG="$state/admin.conf" PATH="$assets:$PATH" NO_PROXY='*' no_proxy='*' "$@"
}

down() {
  local pid cgroup
  # When the first process of a PID namespace ends, the kernel ends all others, and their mounts go.
  if pid=$(init_pid); then kill -KILL "$pid"; fi
  if [[ -e $state/cgroups ]]; then
    while read -r cgroup; do
      for _ in {1..150}; do
        if [[ ! -d $cgroup ]] || find "$cgroup" -depth -type d -delete 2>/dev/null; then continue 2; fi
        sleep 0.2
      done
      fail "processes remain in $cgroup"
    done <"$state/cgroups"
  fi
  rm -rf "$state"
}

case ${1-} in
up | down) "$1" ;;
load) load "${@:2}" ;;
exec) enter "${@:2}" ;;
*) fail "usage: $0 up | load IMAGE... | exec COMMAND... | down" ;;
esac
