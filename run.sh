#!/bin/sh
# Installs what is missing, then runs solopix with these arguments, or its tests with `test`.
# This script only finds an interpreter, of any version, for tools/launch.py.
set -e
root=$(cd "$(dirname "$0")" >/dev/null && pwd)
PATH=$PATH:$root/.tools/bin

# The interpreter needs either uv or the means to install it.
probe='
import importlib.util, shutil, sys
if sys.version_info < (3, 9) or not (shutil.which("uv") or importlib.util.find_spec("ensurepip")):
    sys.exit(1)
print(sys._base_executable)'

find_python() (
    # In the checkout, a pyenv shim fails if the version in .python-version is not installed.
    cd /
    for name in python3 python /usr/bin/python3; do
        "$name" -c "$probe" 2>/dev/null && return
    done
)

if ! find_python >/dev/null && ! command -v uv >/dev/null && command -v apt-get >/dev/null; then
    [ "$(id -u)" = 0 ] || sudo=sudo
    apt="$sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq"
    { $apt update && $apt install -y --no-install-recommends ca-certificates python3-venv; } >&2 || true
fi
if python=$(find_python); then
    exec "$python" "$root/tools/launch.py" "$@"
fi

if ! command -v uv >/dev/null; then
    curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL="$root/.tools/bin" sh >&2
fi
if ! command -v uv >/dev/null; then
    echo "Found no Python 3.9 or later with its venv module, and could not download uv." \
        "Install either one, then run this again." >&2
    exit 1
fi
exec uv run --no-project --isolated --python "$(cat "$root/.python-version")" "$root/tools/launch.py" "$@"
