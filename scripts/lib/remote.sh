# shellcheck shell=bash
# Stands in for Stripe's API and for the receivers of calls. It answers one request on standard input and output.
#
#   bash remote.sh FOLDER    GET is served from FOLDER/api, and anything else is noted in FOLDER/calls.jsonl
#
# While FOLDER/moody exists, a call is answered as the end of its path says.
set -euo pipefail
export LC_ALL=C
cd "$1"

reply() { printf 'HTTP/1.1 %s -\r\nconnection: close\r\ncontent-length: %s\r\n%b\r\n%s' "$1" "${#2}" "${3:-}" "$2"; exit; }

read -r method path _
length=0 key=
while IFS=$': \r' read -r name value && [ -n "$name" ]; do
  case $name in
    content-length) length=$value ;;
    idempotency-key) key=$value ;;
  esac
done
[ "$method" != GET ] || reply 200 "$(cat "api${path%%\?*}.json")"

head -c "$length" | jq -cRs --arg method "$method" --arg path "$path" --arg key "$key" \
  '{$method, $path, $key, body: .}' >>calls.jsonl
[ -e moody ] || reply 200 '{}'
case $path in
  */refused | */discarded) reply 422 '{"error":"no such address"}' ;;
  */busy) reply 503 '{}' 'retry-after: 10\r\n' ;;
  */postponed) reply 503 '{}' 'retry-after: 3000000000\r\n' ;;
  */slow) cat >/dev/null ;;
  *) reply 200 '{}' ;;
esac
