# Sourced by every script: where things are, and how to talk to the user.
# shellcheck shell=bash disable=SC2034

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
build=$(realpath -m "${SHOAL_BUILD_DIR:-$root/build}")
deps=$build/deps

say() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
  say "error: $*"
  exit 1
}

refuse() {
  say "error: $*"
  exit 2
}

have() {
  command -v "$1" >/dev/null
}

# A script's help is the comment at its top.
help_if_asked() {
  if [[ ${1:-} == -h || ${1:-} == --help ]]; then
    sed -n '1d; /^# shellcheck/q; s/^# \?//p' "$0"
    exit 0
  fi
}

# Runs a command, and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) && return
  printf '%s\n' "$output" >&2
  return 1
}

# Free memory in MiB, within the limits of this process's control groups, which containers and Slurm set.
usable_memory() {
  local memory group file limit
  memory=$(awk '/^MemAvailable:/ { print int($2 / 1024) }' /proc/meminfo)
  group=$(sed -n 's/^0:://p' /proc/self/cgroup 2>/dev/null || true)
  local files=(/sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes)
  while [[ $group == /?* ]]; do
    files+=("/sys/fs/cgroup$group/memory.max")
    group=${group%/*}
  done
  for file in "${files[@]}"; do
    limit=$(cat "$file" 2>/dev/null || true)
    if [[ $limit =~ ^[0-9]+$ ]] && ((limit >> 20 < memory)); then
      memory=$((limit >> 20))
    fi
  done
  echo "$memory"
}

# A compiler for each core, as long as each can have 2 GiB.
parallel_jobs() {
  if [[ -n ${CMAKE_BUILD_PARALLEL_LEVEL:-} ]]; then
    echo "$CMAKE_BUILD_PARALLEL_LEVEL"
    return
  fi
  local cores fit
  cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  fit=$(($(usable_memory) / 2048))
  fit=$((fit < cores ? fit : cores))
  echo $((fit > 1 ? fit : 1))
}
