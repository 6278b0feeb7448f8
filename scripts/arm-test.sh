#!/bin/sh
# Run the kernel and on-device tests on emulated Raspberry Pi CPUs. Emulation shows correctness, never speed.
#   scripts/arm-test.sh                     every CPU
#   scripts/arm-test.sh cortex-a76 armhf    only these
# The kernel tests are cut to a sample, because compiling under qemu is slow. EDGEINFER_TEST_SAMPLE= runs them all.
set -eu
cd "$(dirname "$0")/.."

[ $# -gt 0 ] || set -- cortex-a53 cortex-a72 cortex-a76 armhf
export EDGEINFER_TEST_SAMPLE="${EDGEINFER_TEST_SAMPLE-1}"
failed=
for cpu in "$@"; do
    echo "== $cpu, emulated"
    # An emulated process cannot start another, and other folders' fixtures need packages that are not there.
    scripts/arm-python.sh "$cpu" -m pytest -q -p no:cacheprovider --noconftest --ignore tests/kernels/test_startup.py \
        tests/kernels tests/runtime/test_ncnn.py tests/runtime/test_on_device.py || failed="$failed $cpu"
done
[ -z "$failed" ] || {
    echo "Failed on:$failed" >&2
    exit 1
}
