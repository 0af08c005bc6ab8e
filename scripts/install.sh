# shellcheck shell=bash
# What the scripts need from the system. They source this from the repository's root.

tools="$PWD/target/tools"

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs the Debian or Ubuntu packages that are missing.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This system has no apt-get. Install its equivalent of: $*" >&2
        return 1
    fi
    local package missing=()
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    echo "Installing ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# On Linux, makes sure of a linker, the Vulkan loader and a driver.
need_vulkan() {
    [ "$(uname)" = Linux ] || return 0
    command -v cc >/dev/null || need_packages gcc libc6-dev
    # Mesa complains on every start without this.
    export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-/tmp}"
    local drivers="${VK_DRIVER_FILES:-${VK_ICD_FILENAMES:-}}"
    drivers+=$(compgen -G '/usr/share/vulkan/icd.d/*.json' || compgen -G '/etc/vulkan/icd.d/*.json' || true)
    if [ -z "$drivers" ]; then
        echo "There is no Vulkan driver here, so lavapipe, which runs on the CPU, will be installed." >&2
        need_packages mesa-vulkan-drivers libvulkan1
    elif ! /sbin/ldconfig -p | grep libvulkan.so.1 >/dev/null; then
        need_packages libvulkan1
    fi
}

need_mpi() {
    need_packages openmpi-bin libopenmpi-dev libclang-dev pkg-config
    # Containers run as root. These jobs stay on loopback.
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl_tcp_if_include=lo
}

# Puts Python packages in an environment under target/, and that on the PATH.
need_python() {
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
    [ -x "$tools/python/bin/pip" ] || python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet --disable-pip-version-check "$@"
    export PATH="$tools/python/bin:$PATH"
}

# Puts an environment with all that the Python package's tests need on the PATH. The package itself is not in it yet.
need_package_tools() {
    local python=python3 environment="$tools/package"
    if [ ! -x "$environment/bin/pip" ]; then
        if python3 -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
            python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
        elif command -v micromamba >/dev/null; then
            micromamba create --yes --quiet --prefix "$tools/python-3.12" --channel conda-forge python=3.12 >&2
            python="$tools/python-3.12/bin/python"
        else
            echo "The Python tests compare with XGBoost 3.4, which needs Python 3.12: install that, or micromamba." >&2
            return 1
        fi
        "$python" -m venv "$environment"
    fi
    export VIRTUAL_ENV=$environment PATH="$environment/bin:$PATH"
    pip install --quiet --disable-pip-version-check --requirement python/tests/requirements.txt "$@"
}

# Builds the Python package into that environment. Any arguments go to maturin.
need_package() {
    need_package_tools
    env -u CONDA_PREFIX maturin develop --quiet "$@" >&2
}

# Each of these prints the file that selects its driver through VK_ICD_FILENAMES.

lavapipe() {
    need_packages mesa-vulkan-drivers libvulkan1 && compgen -G '/usr/share/vulkan/icd.d/lvp_icd*.json' | head -n 1
}

# Debian ships SwiftShader inside Chromium. Unpacking the package is enough.
swiftshader() {
    local file="$tools/swiftshader/usr/lib/chromium/vk_swiftshader_icd.json"
    if [ ! -f "$file" ]; then
        mkdir -p "$tools/swiftshader"
        (cd "$tools/swiftshader" && as_root apt-get update -qq && apt-get download -qq chromium-common && dpkg -x chromium-common_*.deb .) >&2 || return
    fi
    echo "$file"
}

# conda-forge's lavapipe, which is newer than Debian's. It needs micromamba.
new_lavapipe() {
    [ -d "$tools/lavapipe" ] || micromamba create --yes --quiet --prefix "$tools/lavapipe" --channel conda-forge mesa-lavapipe >&2 || return
    compgen -G "$tools/lavapipe/share/vulkan/icd.d/lvp_icd*.json"
}
