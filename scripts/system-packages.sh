#!/bin/sh
# Installs the programs that the tests drive, where that needs no password. Tests skip without them, except in CI.
set -eu
PATH=$PATH:/usr/sbin:/sbin
missing=
for pair in mosquitto:mosquitto chromium:chromium ip:iproute2 openssl:openssl git:git gcc:build-essential; do
    command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
[ -n "$missing" ] || exit 0
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
else
    echo "Some tests will be skipped. To run them: sudo apt install$missing" >&2
fi
