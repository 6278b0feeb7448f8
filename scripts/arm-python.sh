#!/bin/sh
# Run Debian's ARM Python under qemu on an x86 Debian 12 host, with the checkout importable:
#   scripts/arm-python.sh cortex-a72 script.py
#   scripts/arm-python.sh armhf -m pytest tests/runtime/test_on_device.py
# cortex-a53 (Pi 3), cortex-a72 (Pi 4) and cortex-a76 (Pi 5) are 64-bit, with Numba and ONNX Runtime.
# armhf is 32-bit like OctoPi, with ncnn, and Debian's NumPy and Pillow.
# The first run unpacks packages under .arm64/ or .armhf/, and changes nothing else on the host.
set -eu

checkout=$(cd "$(dirname "$0")/.." && pwd)
cpu=${1:-}
features="fp asimd evtstrm crc32 cpuid"
case $cpu in
cortex-a53) arch=arm64 part=0xd03 ;;
cortex-a72) arch=arm64 part=0xd08 ;;
cortex-a76) arch=arm64 part=0xd0b features="$features aes pmull sha1 sha2 atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp" ;;
armhf) arch=armhf ;;
*)
    echo "usage: $0 cortex-a53|cortex-a72|cortex-a76|armhf [arguments for python]" >&2
    exit 2
    ;;
esac
shift

if [ $arch = arm64 ]; then
    qemu=qemu-aarch64-static
    debs="python3.11 libstdc++6 libgomp1"
    wheels="numpy pillow numba onnxruntime pytest"
    platforms="--platform manylinux2014_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux_2_28_aarch64"
else
    qemu=qemu-arm-static
    debs="python3.11 python3-numpy python3-pil libstdc++6"
    # PyPI has no NumPy for armhf, so pip must not follow ncnn's requirements, and pytest's are named here.
    wheels="ncnn pytest iniconfig packaging pluggy pygments"
    platforms="--platform manylinux_2_31_armv7l --no-deps"
fi
command -v $qemu >/dev/null || {
    echo "$qemu is missing: run \`sudo apt-get install qemu-user-static\`" >&2
    exit 1
}
home=$checkout/.$arch

foreign_apt() {
    apt-get -qq -o APT::Architecture=$arch -o APT::Architectures=$arch -o APT::Sandbox::User="$(id -un)" \
        -o Debug::NoLocking=true -o Dir::State::Lists="$home/apt/lists" -o Dir::State::status="$home/apt/status" \
        -o Dir::Cache="$home/apt" -o Dir::Cache::archives="$home/apt/archives" "$@"
}

if [ "$(cat "$home/installed" 2>/dev/null)" != "$debs $wheels" ]; then
    echo "Unpacking $arch Python under $home" >&2
    rm -rf "$home"
    mkdir -p "$home/apt/lists/partial" "$home/apt/archives/partial" "$home/root"
    touch "$home/apt/status"
    foreign_apt update >&2
    foreign_apt install --yes --download-only --no-install-recommends $debs >&2
    for deb in "$home"/apt/archives/*.deb; do
        dpkg-deb --extract "$deb" "$home/root"
    done
    rm -rf "$home/apt"
    "${PYTHON:-python3}" -m pip install --quiet --disable-pip-version-check --no-warn-conflicts --target "$home/site" \
        --only-binary=:all: --python-version 3.11 $platforms $wheels >&2
    echo "$debs $wheels" >"$home/installed"
fi

export PYTHONHOME="$home/root/usr" PYTHONNOUSERSITE=1 OPENBLAS_NUM_THREADS=1 ORT_DISABLE_TELEMETRY=1
export PYTHONPATH="$checkout:$home/site:$home/root/usr/lib/python3/dist-packages"
python=$home/root/usr/bin/python3.11

if [ $arch = armhf ]; then
    # Unpacking runs no install scripts, so nothing has linked BLAS and LAPACK into the library path.
    libraries=$home/root/usr/lib/arm-linux-gnueabihf
    exec $qemu -L "$home/root" -E LD_LIBRARY_PATH="$libraries/blas:$libraries/lapack" "$python" "$@"
fi

# qemu shows the guest the host's /proc/cpuinfo, which crashes ONNX Runtime and hides the CPU from LLVM.
# A file under the -L prefix takes its place.
prefix=$home/$cpu
if [ ! -s "$prefix/proc/cpuinfo" ]; then
    mkdir -p "$prefix/proc"
    ln -sfn ../root/lib ../root/usr "$prefix/"
    for core in $(seq "$(nproc --all)"); do
        printf '%s\t: %s\n' processor $((core - 1)) Features "$features" "CPU implementer" 0x41 \
            "CPU architecture" 8 "CPU variant" 0x0 "CPU part" $part "CPU revision" 1
        echo
    done | sed 's/^\(CPU architecture\)\t/\1/' >"$prefix/proc/cpuinfo"
fi
export NUMBA_CACHE_DIR="${NUMBA_CACHE_DIR:-$prefix/numba-cache}"
exec $qemu -cpu "$cpu" -L "$prefix" "$python" "$@"
