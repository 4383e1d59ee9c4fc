# shellcheck shell=bash
# Loopback ports.

port_is_free() {
  perl -MIO::Socket::INET -e 'exit !IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[0]", Listen => 1, ReuseAddr => 1)' "$1"
}

# Prints a free port below the ephemeral range, which no outgoing connection can take meanwhile.
free_port() {
  local port=$((20000 + RANDOM % 10000))
  if port_is_free $port; then echo $port; else free_port; fi
}
