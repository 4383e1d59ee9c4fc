# shellcheck shell=bash
# Installs what a script needs and the machine lacks. Speaks only on standard error.

say() { printf '%s\n' "$*" >&2; }
fail() { say "error: $*"; exit 1; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; return; fi
  command -v sudo >/dev/null || fail "run as root: $*"
  sudo "$@"
}

# install_packages WHAT "DEBIAN PACKAGES" "HOMEBREW FORMULAE"
install_packages() {
  local what=$1 debian brew
  read -ra debian <<<"$2"
  read -ra brew <<<"$3"
  if command -v apt-get >/dev/null; then
    say "Installing $what: apt-get install ${debian[*]}"
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${debian[@]}" >&2
  elif command -v brew >/dev/null; then
    say "Installing $what: brew install ${brew[*]}"
    brew install "${brew[@]}" >&2
  else
    fail "install $what, then try again (Debian: ${debian[*]}; Homebrew: ${brew[*]})"
  fi
}

# need COMMAND "DEBIAN PACKAGES" "HOMEBREW FORMULAE"
need() { command -v "$1" >/dev/null || install_packages "$@"; }

need_build_tools() {
  need c++ build-essential gcc
  need make make make
  need pkg-config pkg-config pkgconf
  pkg-config --exists openssl zlib || install_packages "OpenSSL and zlib" "libssl-dev zlib1g-dev" "openssl@3 zlib"

  PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  if ! command -v cargo >/dev/null; then
    need curl "curl ca-certificates" curl
    say "Installing Rust with rustup"
    curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2
  fi
}

# Prints the folder of the newest PostgreSQL server, 15 or later, or nothing.
postgres_bin() {
  local major folder
  if [ -n "${HOOKONCE_POSTGRES_BIN:-}" ]; then echo "$HOOKONCE_POSTGRES_BIN"; return; fi
  for major in $(seq 25 -1 15); do
    for folder in /usr/lib/postgresql/$major/bin /{opt/homebrew,usr/local}/opt/postgresql@$major/bin; do
      if [ -x "$folder/initdb" ]; then echo "$folder"; return; fi
    done
  done
  if command -v initdb >/dev/null && [ "$(initdb -V | grep -oE '[0-9]+' | head -n 1)" -ge 15 ]; then
    dirname "$(command -v initdb)"
  fi
}

need_postgres() {
  [ -n "$(postgres_bin)" ] || install_packages PostgreSQL postgresql postgresql@17
  [ -n "$(postgres_bin)" ] || fail "this system's PostgreSQL is older than 15; get a newer one from https://www.postgresql.org/download/"
  PATH=$(postgres_bin):$PATH
}

has_java() {
  local major
  major=$(java -version 2>&1 | sed -nE 's/.* version "([0-9]+).*/\1/p')
  [ "${major:-0}" -ge 17 ]
}

need_java() {
  # Homebrew does not link its Java.
  PATH=/opt/homebrew/opt/openjdk/bin:/usr/local/opt/openjdk/bin:$PATH
  has_java || install_packages Java default-jre-headless openjdk
  has_java || fail "Kafka needs Java 17 or later first on PATH (Debian, Ubuntu: openjdk-17-jre-headless)"
}

# Debian's package would start a server on every address, so it is only unpacked.
need_prometheus() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/hookonce/prometheus
  PATH=$PATH:$folder/usr/bin
  if ! command -v promtool >/dev/null && command -v apt-get >/dev/null; then
    say "Unpacking Prometheus into $folder"
    as_root apt-get update -qq >&2
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq prometheus && { apt-get download -qq promtool 2>/dev/null || true; }) >&2
    for package in "$folder"/*.deb; do dpkg-deb -x "$package" "$folder" && rm "$package"; done
  fi
  need promtool prometheus prometheus
}

has_pgbouncer() { [ "$(pgbouncer --version 2>/dev/null | sed -nE '1s/.* 1\.([0-9]+).*/\1/p' | grep . || echo 0)" -ge 21 ]; }

# Prepared statements need 1.21. Debian 12 has an older one, so there it is built from Debian 13's source.
need_pgbouncer() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/hookonce/pgbouncer mirror apt
  PATH=$folder/bin:$PATH:/usr/sbin
  ! has_pgbouncer || return 0
  if ! grep -qs VERSION_CODENAME=bookworm /etc/os-release; then
    install_packages PgBouncer pgbouncer pgbouncer
    has_pgbouncer || fail "the tests need PgBouncer 1.21 or later on PATH"
    return
  fi
  install_packages "what PgBouncer is built with" libevent-dev libevent
  say "Building PgBouncer in $folder"
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | sed -n 1p)
  mkdir -p "$folder"/{lists/partial,source,bin}
  echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$folder/sources.list"
  apt=(apt-get -qq -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder")
  (cd "$folder/source" && "${apt[@]}" update && "${apt[@]}" source --download-only pgbouncer &&
    tar -xf pgbouncer_*.orig.tar.* --strip-components 1 && ./configure --without-cares && make -j2 pgbouncer &&
    mv pgbouncer ../bin) >"$folder/log" 2>&1 || fail "could not build PgBouncer: $(tail -n 20 "$folder/log")"
}

# Stripe's own mock of its API, built from its source.
need_stripe_mock() {
  local version=v0.203.0
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/hookonce/stripe-mock-$version
  PATH=$folder:$PATH
  [ ! -x "$folder/stripe-mock" ] || return 0
  need go golang-go go
  say "Building stripe-mock in $folder"
  GOBIN=$folder go install "github.com/stripe/stripe-mock@$version" >&2 || fail "could not build stripe-mock, which needs Go 1.22 or later"
}

need_node() { need npm "nodejs npm" node; }

# need_node_modules FOLDER
need_node_modules() {
  need_node
  [ "$1/node_modules" -nt "$1/package-lock.json" ] || npm ci --prefix "$1" --no-audit --no-fund --silent >&2
}

# need_python_tools NAME==VERSION…: puts them first on the PATH, with their Python.
need_python_tools() {
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/hookonce/packaging
  python3 -c 'import ensurepip' 2>/dev/null || install_packages Python python3-venv python
  [ -x "$folder/bin/pip" ] || python3 -m venv "$folder"
  PATH=$folder/bin:$PATH
  pip install --quiet --disable-pip-version-check "$@" >&2
}
