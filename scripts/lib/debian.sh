# Installs packages on Debian and Ubuntu.
# shellcheck shell=bash

# Asks for a password only of an administrator: on a cluster, a failed sudo is reported to the staff.
can_be_root() {
  if ((EUID == 0)); then
    return 0
  fi
  have sudo || return 1
  if sudo -n true 2>/dev/null; then
    return 0
  fi
  [[ -t 0 && " $(id -Gn) " =~ \ (sudo|admin|wheel)\  ]] && sudo -v
}

apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 "$@")
  if ((EUID != 0)); then
    command=(sudo "${command[@]}")
  fi
  quietly "${command[@]}" </dev/null
}

# Makes sure that the packages are installed. Returns 1 where this user or this system cannot install them.
debian_install() {
  have apt-get || return 1
  local package missing=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) != *[ih]i\ * ]]; then
      missing+=("$package")
    fi
  done
  if ((${#missing[@]} == 0)); then
    return 0
  fi
  if [[ -n ${SHOAL_NO_ROOT:-} ]] || ! can_be_root; then
    return 1
  fi
  say "installing ${missing[*]}"
  # One dead third-party source fails the update, yet rarely the install.
  apt_get update || say "apt-get update failed; going on with the package lists at hand"
  apt_get install -y --no-install-recommends "${missing[@]}" ||
    die "apt-get could not install the packages above. SHOAL_NO_ROOT=1 does without apt-get."
}
