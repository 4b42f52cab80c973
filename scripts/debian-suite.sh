# shellcheck shell=bash
# Reads another Debian suite from this system's own mirror, without touching the system's apt state.

# use_suite DIR deb|deb-src "SUITE..." [APT_OPTION...]: afterwards `suite_apt ARG...` is apt-get for those alone.
use_suite() {
  local state=$1 kind=$2 suite archive mirror
  mkdir -p "$state/lists/partial" "$state/cache/archives/partial" "$state/none"
  for suite in $3; do
    [[ $suite == *-security ]] && archive=bookworm-security || archive=bookworm
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $archive" | head -n 1)
    if [ -z "$mirror" ]; then
      echo "No mirror of $archive is configured. Run 'apt-get update' on Debian 12, then try again." >&2
      return 1
    fi
    echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
  done >"$state/sources.list"
  suite_options=(-qq -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/none"
    -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state/cache" -o "APT::Sandbox::User=$(id -un)" "${@:4}")
  suite_apt update
}

suite_apt() {
  apt-get "${suite_options[@]}" "$@"
}
