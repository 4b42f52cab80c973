# shellcheck shell=bash
# Reads another Debian suite from this system's own mirror, without touching the system's apt state.

# use_suite DIR deb|deb-src SUITE [APT_OPTION...]: afterwards `suite_apt ARG...` is apt-get for that suite alone.
use_suite() {
  local state=$1 kind=$2 suite=$3 mirror
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | head -n 1)
  if [ -z "$mirror" ]; then
    echo "No Debian 12 mirror is configured. Run 'apt-get update' on Debian 12, then try again." >&2
    return 1
  fi
  mkdir -p "$state/lists/partial" "$state/cache/archives/partial" "$state/none"
  echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$state/sources.list"
  suite_options=(-qq -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/none"
    -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state/cache" -o "APT::Sandbox::User=$(id -un)" "${@:4}")
  suite_apt update
}

suite_apt() {
  apt-get "${suite_options[@]}" "$@"
}
