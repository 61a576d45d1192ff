#!/usr/bin/env bash
# Names everything that `make demo` lacks, each with its fix, or else says how long the demo will take.
# The argument is "local", or "existing" for a cluster of the user's own.
# It is a script so that it answers at once, and also where Go is missing.
set -u
cluster=$1
root=${PREFLIGHT_ROOT:-} # tests put a folder of their own in the place of /
stack=$root/run/pilotlight-stack
problems=()

# need PROBLEM FIX COMMAND... notes the problem if the command fails.
need() { "${@:3}" &>/dev/null || problems+=("- $1"$'\n'"  Fix: $2"); }
at_least() { printf '%s\n' "$1" "$2" | sort --version-sort --check; }
port_is_free() { ! grep -qsE "(0100007F|0{8}):$(printf %04X "$1") 0+:0000 0A" "$root"/proc/net/tcp{,6}; }

need "Go 1.26 or later is not on PATH." "Install it from https://go.dev/dl." at_least go1.26 "$(go env GOVERSION 2>/dev/null)"
need "micromamba is not on PATH." "Install it as https://mamba.readthedocs.io describes." command -v micromamba
need "git is not on PATH." "apt-get install git" command -v git
need "apt-get is not on PATH." "Use Debian or a derivative, such as Ubuntu." command -v apt-get
need "Debian's signing keys are missing." "apt-get install debian-archive-keyring" \
  test -e "$root/usr/share/keyrings/debian-archive-keyring.gpg"

if [[ $cluster == local ]]; then
  need "This machine is not x86-64." "Use one that is, or give a cluster: make demo KUBECONFIG=FILE REGISTRY=HOST/PATH" \
    test "$(uname -m)" = x86_64
  need "The kernel is older than Linux 6.3." "Boot a newer one. Debian 12 has one in bookworm-backports." \
    at_least 6.3 "$(uname -r)"
  need "The kernel has no IPv6." "Boot without ipv6.disable=1. The host needs no IPv6 address." \
    test -d "$root/proc/sys/net/ipv6"
  need "You are not root." "sudo env \"PATH=\$PATH\" make demo" test "$(id -u)" = 0
  if [[ $(id -u) == 0 ]]; then
    need "Namespaces cannot be made here." "Use a virtual machine, or start this container with --privileged." \
      unshare --net --mount --pid --fork true
    need "/sys/fs/cgroup cannot be written." "Mount it read-write, or start this container with --privileged." \
      test -w "$root/sys/fs/cgroup/cgroup.procs" -o -w "$root/sys/fs/cgroup/memory/cgroup.procs"
  fi
  if [[ ! -d $stack ]]; then # a running stack holds these ports itself
    for port in 15000 15001 15432 16379 16443 18000 18001 18002 18333; do
      need "Port $port is in use." "Stop the program that this names: ss -ltnp 'sport = $port'" port_is_free $port
    done
  fi
fi

if ((${#problems[@]} > 0)); then
  printf '%s\n' "The demo cannot start yet:" "${problems[@]}" >&2
  exit 1
fi

tools=${XDG_CACHE_HOME:-$HOME/.cache}/pilotlight/tools
if [[ $cluster == local ]] && ! compgen -G "$tools/knative-*.done" >/dev/null; then
  echo "This first run compiles Knative, containerd and Pilotlight. Expect 9 to 12 minutes on two cores."
elif ! compgen -G "$tools/runtimes-*.done" >/dev/null; then
  echo "This first run compiles Pilotlight. Expect about 8 minutes on two cores."
else
  echo "The tools are in the cache from an earlier run. Expect about 3 minutes on two cores."
fi
