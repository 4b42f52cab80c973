# shellcheck shell=sh disable=SC2154
# Part of serve.sh. Keeps the server's state after the prefix that the two requests in prefix.jsonl share: saved on the
# first launch, and restored on later ones. The requests reach the server through pipes, never as shell words.

cold() {
  echo "Starting cold: $1." >&2
  return 1
}

stamp() {
  stat -L -c '%i %s %y %z' -- "$1"
}

# Takes the server's arguments. Sets `state_dir`, `url`, `key` and `saved`, or fails and says why.
plan_warm_start() {
  for tool in curl sha256sum cksum stat; do
    command -v $tool >/dev/null || cold "saving the shared prefix needs $tool" || return
  done
  [ -e /proc/$$/root ] || cold "saving the shared prefix needs Linux" || return
  port=${LLAMA_ARG_PORT:-} options='' previous=''
  for word; do
    case $previous:$word in
    --port:*) port=$word ;;
    *:--port | --host:127.0.0.1 | --host:localhost | --host:0.0.0.0) ;;
    --host:*) cold "the server is not on 127.0.0.1" || return ;;
    *:-m | *:--model* | *:-mu | *:-hf* | *:--hf* | *:-dr | *:--docker* | *:--lora* | *:--control* | *:--slot?save* | *:--api?prefix | *:--ssl*)
      cold "the shared prefix is not saved with $word" || return
      ;;
    *) options="$options ${#word}:$word" ;;
    esac
    previous=$word
  done
  variable=$(env | sed -n '/^LLAMA_ARG_PORT=/d; s/^\(LLAMA_ARG_[A-Z_]*\)=.*/\1/p' | head -n 1)
  [ -z "$variable" ] || cold "the shared prefix is not saved with $variable set" || return
  for file in /etc/llama.cpp/config.ini "${XDG_CONFIG_HOME:-${HOME:-}/.config}/llama.cpp/config.ini"; do
    [ ! -e "$file" ] || cold "the shared prefix is not saved with options from $file" || return
  done

  [ -n "$port" ] || port=$("$server" --help 2>/dev/null | sed -n 's/^--port .*(default: \([0-9]*\)).*/\1/p')
  case $port in '' | 0 | *[!0-9]*) cold "the port is not known. Give one with --port" || return ;; esac
  url=http://127.0.0.1:$port
  # Neither the key nor the prefix may go to another program. 7 means that nothing listens.
  curl -q -s --noproxy '*' --max-time 2 -o /dev/null "$url/health"
  [ $? -eq 7 ] || cold "port $port is in use" || return

  # The server does not check whose weights made a state.
  made_by=$(stamp "$model" && stamp "$(command -v "$server")" && "$server" --version 2>&1 && cat "$prefix") ||
    cold "the model and the server cannot be identified" || return
  key=$({ sha256sum | cut -c 1-32; } <<END
$options
$made_by
END
  )

  state_dir=${ARMDYNO_STATE_DIR:-${XDG_CACHE_HOME:-${HOME:-}/.cache}/armdyno-serve}
  state_dir=$state_dir/$(cd "$here" && pwd -P | sha256sum | cut -c 1-16)
  (umask 077 && mkdir -p "$state_dir" && chmod 700 "$state_dir") 2>/dev/null ||
    cold "cannot write in $state_dir. Set ARMDYNO_STATE_DIR to a folder of your own" || return

  # A state's name is KEY-TOKENS-CONTENT.state, where the last two are checksums.
  saved=''
  for file in "$state_dir/$key"-*.state; do
    [ -f "$file" ] || continue
    case $file in
    *-"$(checksum <"$file")".state) saved=${file##*/} ;;
    *) echo "The saved state of the shared prefix is damaged, so it is made again." >&2 ;;
    esac
  done
}

checksum() {
  cksum | tr ' ' .
}

# $$ is the server by now. Unlike `kill -0`, this fails for one that has ended and was not yet waited for.
server_runs() {
  [ -e /proc/$$/root ]
}

# Sends its input to a path. The key stays off the command line, which other users can read.
post() {
  server_runs && curl -q -sf --noproxy '*' -H @- --data-binary @/proc/self/fd/3 "$url$1" 3<&0 <<END
Content-Type: application/json
Authorization: Bearer ${LLAMA_API_KEY%%,*}
END
}

ask_slot_to() {
  echo "{\"filename\":\"$2\"}" | post "/slots/0?action=$1"
}

tokens_of_request() {
  sed -n "$1p" "$prefix" | post /apply-template | sed 's/^{"prompt":/{"add_special":true,"content":/' |
    post /tokenize | tr -c 0-9 ' '
}

# Hybrid and sliding-window models cannot rewind, so the state must end exactly where prompts begin to differ.
find_shared_tokens() {
  tokens='' count=0
  # shellcheck disable=SC2046
  set -- $(tokens_of_request 2)
  for token in $(tokens_of_request 1); do
    [ "$token" = "${1:-}" ] || break
    tokens=${tokens:+$tokens,}$token count=$((count + 1))
    shift
  done
  [ $count -gt 0 ]
}

save_state() {
  rm -f "$state_dir"/*.state "$state_dir"/*.partial
  partial=$state_dir/$$.partial
  # A client's request may come between the two steps, and its text must not be saved: that takes another try.
  for _ in 1 2 3; do
    echo "{\"n_predict\":0,\"prompt\":[$tokens]}" | post /completion >/dev/null || break
    : >"$partial"
    reply=$(ask_slot_to save "${partial##*/}") || break
    case $reply in *\"n_saved\":"$count"[,\}]*)
      mv "$partial" "$state_dir/$1-$(checksum <"$partial").state" && return
      ;;
    esac
  done
  rm -f "$partial"
  return 1
}

# Runs beside the server, and ends with it at the latest.
warm_up() {
  set +e
  umask 077
  until curl -q -sf --noproxy '*' --max-time 5 "$url/health"; do
    server_runs || return
    sleep 0.02 2>/dev/null || sleep 1
  done
  # First of all, since clients may be waiting.
  [ -z "$saved" ] || ask_slot_to restore "$saved" || saved=''
  if find_shared_tokens; then
    # A template may put the date in the prompt, so the same prefix does not always give the same tokens.
    name=$key-$(echo "$tokens" | checksum)
    if [ "${saved%-*}" = "$name" ]; then
      echo "Warm: restored the $count tokens of the shared prefix." >&2
      return
    elif save_state "$name"; then
      echo "Warm: read the $count tokens of the shared prefix, and saved them in $state_dir" >&2
      return
    fi
  fi
  ! server_runs || cold "the server did not read and save the shared prefix. Its log says why"
}
