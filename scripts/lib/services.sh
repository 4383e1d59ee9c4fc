# shellcheck shell=bash

# Starts a Kafka and a Postgres that end, with their data, when the script does.
start_throwaway_services() {
  HOOKONCE_SERVICES_DIR=$(mktemp -d /tmp/hookonce-services.XXXXXX)
  export HOOKONCE_SERVICES_DIR
  trap 'scripts/services down; rm -rf "$HOOKONCE_SERVICES_DIR"' EXIT
  scripts/services up >/dev/null
}
