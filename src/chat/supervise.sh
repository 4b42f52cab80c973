# supervise.sh FOLDER attached|detached SERVER ARGUMENT...
# Runs the server, publishes its memory use for the page, and ends it when the folder loses its key or, if
# attached, when input ends. Input ends however armdyno does, even by SIGKILL or a pulled cable.
cd "$1" || exit
mode=$2
shift 2
umask 077
trap '' HUP PIPE
exec 2>/dev/null 3<&0 </dev/null

# The user's own llama.cpp settings could add keys, tools or another model.
for name in $(env | sed -n -e 's/^\(LLAMA_[A-Z0-9_]*\)=.*/\1/p' -e 's/^\(AIP_[A-Z_]*\)=.*/\1/p'); do
  unset "$name"
done
# If memory runs out, the kernel should take this and not the user's apps.
echo 1000 >/proc/self/oom_score_adj

XDG_CONFIG_HOME=$PWD "$@" >log 2>&1 3<&- &
server=$!
echo "$server" >pid

watch_server() {
  trap 'kill $!; exit' TERM
  seconds=0 shown=0
  while [ -f key ] && kill -0 "$server"; do
    while read -r field kib _; do
      # Renamed into place, since the server maps the files that it sends.
      if [ "$field" = VmRSS: ] && [ $((kib / 256)) -ne $((shown / 256)) ]; then
        echo "$kib" >memory && mv memory www/memory_kib.json && shown=$kib
      fi
    done <"/proc/$server/status"
    # A phone notices that Wi-Fi has dropped only if it has something to send.
    [ "$mode" = detached ] || [ $((seconds % 10)) -ne 0 ] || echo
    seconds=$((seconds + 1))
    sleep 1 >/dev/null &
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
