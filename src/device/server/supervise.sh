# supervise.sh FOLDER attached|detached SERVER ARGUMENT...
# Runs the server and publishes its memory use. Ends it when free memory falls below floor_kib, when the folder loses
# its key or, if attached, when input ends. Input ends however armdyno does, even by SIGKILL or a pulled cable.
cd "$1" || exit
mode=$2
shift 2
umask 077
trap '' HUP PIPE
exec 2>/dev/null 3<&0 </dev/null

# If memory runs out in spite of the guard below, the kernel should take this first.
echo 1000 >/proc/self/oom_score_adj

# The user's own config.ini could add keys, tools or another model.
XDG_CONFIG_HOME=$PWD "$@" >log 2>&1 3<&- &
server=$!
echo "$server" >pid

# read_kib FIELD FILE sets $kib, or fails.
read_kib() {
  while read -r field kib _; do
    [ "$field" != "$1:" ] || return 0
  done <"$2"
  false
}

watch_server() {
  trap 'kill $!; exit' TERM
  read -r floor <floor_kib
  rounds=0 shown=0
  while [ -f key ] && kill -0 "$server"; do
    # Each look starts a process, so we look often only while the server grows or memory is short.
    pause=1
    [ "$rounds" -ge 10 ] || pause=0.1
    if read_kib VmRSS "/proc/$server/status" && [ $((kib / 256)) -ne $((shown / 256)) ]; then
      [ $((kib - shown)) -lt 4096 ] || pause=0.1
      # Renamed into place, since the server maps the files that it sends.
      echo "$kib" >memory && mv memory www/memory_kib.json && shown=$kib
    fi
    # Android's low-memory killer acts before the kernel's, and only on apps.
    if read_kib MemAvailable /proc/meminfo && [ "$kib" -lt $((2 * floor)) ]; then
      pause=0.1
      [ "$kib" -ge "$floor" ] || { echo "$kib" >low-memory; kill -9 "$server"; }
    fi
    # A phone notices that Wi-Fi has dropped only if it has something to send.
    [ "$mode" = detached ] || [ $((rounds % 10)) -ne 0 ] || echo
    rounds=$((rounds + 1))
    sleep "$pause" >/dev/null &
    wait $!
  done
  [ -f key ] || kill -9 "$server"
}
watch_server &
helpers=$!

if [ "$mode" = attached ]; then
  {
    read -r _ <&3
    rm -f key
    kill -9 "$server"
  } &
  helpers="$helpers $!"
fi

trap 'rm -f key; kill -9 "$server"' TERM INT
wait "$server"
code=$?
kill $helpers
wait
if [ -f key ]; then
  # It ended by itself. armdyno reads why, and then removes the folder.
  echo "$code" >ended
else
  rm -rf "$PWD"
fi
