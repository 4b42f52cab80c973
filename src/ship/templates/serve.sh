#!/bin/sh
# Starts llama-server on loopback with the settings that armdyno measured for this device's CPUs.
# Arguments are passed on, such as --port 8081.
#   LLAMA_SERVER       the program (default: llama-server on PATH)
#   MODEL              the file (default: model.gguf above this folder)
#   LLAMA_API_KEY      the key that clients must send (default: a new random one, saved in a private file)
#   ARMDYNO_STATE_DIR  where the shared prefix's state is kept (default: ~/.cache/armdyno-serve)
set -eu

server=${LLAMA_SERVER:-llama-server}
here=$(dirname "$0")
model=${MODEL:-$here/../model.gguf}
prefix=$here/prefix.jsonl
cpu_dir=${ARMDYNO_CPU_DIR:-/sys/devices/system/cpu}

fail() {
  echo "$0: $1" >&2
  exit 2
}
command -v "$server" >/dev/null || fail "cannot find $server. Set LLAMA_SERVER to llama-server's path."
[ -f "$model" ] || fail "cannot find $model. Set MODEL to the path of the run's model.gguf."

# One figure for each CPU, 0 where the file cannot be read.
figures() {
  cpu=0
  while [ -d "$cpu_dir/cpu$cpu" ]; do
    cat "$cpu_dir/cpu$cpu/$1" 2>/dev/null || echo 0
    cpu=$((cpu + 1))
  done
}

# One thread for each core outside the slowest cluster, or half the cores if all are alike; at most four.
cautious_threads() {
  speed=cpufreq/cpuinfo_max_freq
  [ ! -r "$cpu_dir/cpu0/cpu_capacity" ] || speed=cpu_capacity
  slowest=0 count=0
  set -- $(figures $speed | sort -n)
  for figure; do
    [ "$slowest" -gt 0 ] || slowest=$figure
    [ "$figure" -le "$slowest" ] || count=$((count + 1))
  done
  [ "$count" -gt 0 ] || count=$(($# / 2))
  echo $((count < 1 ? 1 : count > 4 ? 4 : count))
}

# Takes each CPU's top clock in kHz, or -1 for any.
has_topology() {
  for khz in $(figures cpufreq/cpuinfo_max_freq); do
    [ $# -gt 0 ] && { [ "$1" = -1 ] || [ "$1" = "$khz" ]; } || return 1
    shift
  done
  [ $# -eq 0 ]
}

@PROFILES@else
  echo "This device was not measured: using cautious settings." >&2
  threads=$(cautious_threads)
  set -- -t "$threads" -tb "$threads" @CAUTIOUS@ "$@"
fi

if [ -z "${LLAMA_API_KEY:-}" ]; then
  LLAMA_API_KEY=$(od -An -N16 -tx1 /dev/urandom | sed 's/ //g')
  [ "${#LLAMA_API_KEY}" -eq 32 ] || fail "cannot make a random key. Set LLAMA_API_KEY."
  key_file=$(mktemp)
  cat >"$key_file" <<END
$LLAMA_API_KEY
END
  echo "The API key is in $key_file" >&2
fi
export LLAMA_API_KEY

if [ -s "$prefix" ]; then
  . "$here/warm.sh"
  if plan_warm_start "$@"; then
    set -- "$@" --slot-save-path "$state_dir"
    (warm_up </dev/null >/dev/null &) # no child of the server, which would never wait for it
  fi
fi
exec "$server" -m "$model" --host 127.0.0.1 --cors-origins localhost "$@"
