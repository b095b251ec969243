"""Set up `.venv` with uv if necessary, then run solopix, its tests (`test`) or nothing (`install EXTRA...`).

This runs on any Python from 3.9, with only the standard library.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
TOOLS = ROOT / ".tools"
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
EXECUTABLE_SUFFIX = ".exe" if os.name == "nt" else ""
PYTHON = VENV / SCRIPTS / f"python{EXECUTABLE_SUFFIX}"
PYTHON_VERSION = (ROOT / ".python-version").read_text(encoding="ascii").strip()
# An older uv does not know the CUDA builds of the current PyTorch.
MINIMUM_UV_VERSION = (0, 14, 1)

# What Qt and pyglet load on Linux, and the Debian package of each.
SYSTEM_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libGLU.so.1": "libglu1-mesa",
    "libX11-xcb.so.1": "libx11-xcb1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-sync.so.1": "libxcb-sync1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
}


class InstallationError(Exception):
    """An installation step failed, after printing its own cause."""


def print_status(message: str) -> None:
    """Print `message` to stderr."""
    print(message, file=sys.stderr, flush=True)


def try_command(*command: str | Path, **default_variables: str) -> bool:
    """Return whether `command` succeeds. Its output goes to stderr, which leaves stdout to solopix."""
    # Networks that inspect TLS put their certificate in the system's store, which uv ignores by default.
    environment = {"UV_SYSTEM_CERTS": "1", **default_variables, **os.environ}
    return subprocess.run(command, stdout=sys.stderr, env=environment, check=False).returncode == 0


def read_output(*command: str | Path) -> str:
    """Return the stdout of `command`, which is empty if it cannot start."""
    try:
        return subprocess.run(command, capture_output=True, check=False).stdout.decode(errors="replace")
    except OSError:
        return ""


def can_load(library: str) -> bool:
    """Return whether the shared `library` can be loaded."""
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def install_system_packages(testing: bool) -> None:
    """Install any missing Debian packages, including Xvfb if `testing`. Failure is only reported."""
    missing = [package for library, package in SYSTEM_LIBRARIES.items() if not can_load(library)]
    if testing and not shutil.which("Xvfb"):
        missing += ["xvfb", "libgl1-mesa-dri"]
    if not missing:
        return
    print_status(f"Installing system packages: {' '.join(missing)}")
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    if shutil.which("apt-get") and all(map(shutil.which, sudo)):
        try_command(*apt, "update")
        if try_command(*apt, "install", "-y", "--no-install-recommends", "ca-certificates", *missing):
            return
    print_status("They could not be installed. The window needs them; the other commands do not.")


def ensure_uv() -> str | Path:
    """Return a recent uv, installing one into `.tools` if there is none."""
    uv_environment = TOOLS / "uv"
    private_uv = uv_environment / SCRIPTS / f"uv{EXECUTABLE_SUFFIX}"
    for uv in ("uv", private_uv):
        version = re.findall(r"\d+", read_output(uv, "--version"))[:3]
        if tuple(map(int, version)) >= MINIMUM_UV_VERSION:
            return uv
    requirement = f"uv>={'.'.join(map(str, MINIMUM_UV_VERSION))}"
    print_status("Installing uv")
    pip = (uv_environment / SCRIPTS / "python", "-m", "pip", "--quiet", "--disable-pip-version-check")
    created = try_command(sys.executable, "-m", "venv", "--clear", uv_environment)
    install = (*pip, "install", "--only-binary=:all:", requirement)
    # A conda build of Python otherwise trusts only its own certificates, and not those of a Linux system.
    if not (created and try_command(*install, SSL_CERT_DIR="/etc/ssl/certs")):
        raise InstallationError(f"Could not install {requirement}. Check the network, or install it on PATH.")
    return private_uv


def has_required_python() -> bool:
    """Return whether the interpreter of `.venv` starts and has the version in `.python-version`."""
    return read_output(PYTHON, "--version").startswith(f"Python {PYTHON_VERSION}.")


def install_conda_python(uv: str | Path) -> Path:
    """Install the required Python from conda-forge into `.tools`, and return its prefix."""
    print_status(f"Installing Python {PYTHON_VERSION} from conda-forge instead")
    prefix = TOOLS / f"python-{PYTHON_VERSION}"
    run_script = (uv, "run", "--no-project", "--isolated", "--no-build", "--python", sys.executable)
    script = ROOT / "tools" / "install_conda_python.py"
    if not try_command(*run_script, "--with", "py-rattler", script, PYTHON_VERSION, prefix):
        raise InstallationError(
            f"Could not download Python {PYTHON_VERSION}. Check the network, or install it from python.org."
        )
    return prefix


def create_venv(uv: str | Path) -> None:
    """Replace `.venv`. Its Python is an installed one, else uv's download, else conda-forge's."""
    print_status(f"Creating .venv with Python {PYTHON_VERSION}")
    create = (uv, "venv", "--quiet", "--no-project", "--clear", "--force", VENV, "--python")
    # Several libraries have no free-threaded wheels. uv finds a "+gil" request, but never downloads one.
    installed_python = read_output(uv, "python", "find", "--system", "--no-project", f"{PYTHON_VERSION}+gil")
    if installed_python:
        created = try_command(*create, installed_python.strip())
    else:
        created = try_command(*create, PYTHON_VERSION, "--managed-python") or try_command(
            *create, install_conda_python(uv)
        )
    if not created:
        raise InstallationError("Could not create .venv. Close any program that uses it.")


def install_python_packages(uv: str | Path, extras: set[str]) -> None:
    """Install solopix from wheels only, with the PyTorch build that suits this machine."""
    has_nvidia_gpu = read_output("nvidia-smi", "--list-gpus").startswith("GPU")
    # The index of the driver's newest CUDA version may lack the required PyTorch, so let uv try older ones.
    cuda_options = ("--torch-backend=auto", "--index-strategy=unsafe-first-match")
    torch_options = cuda_options if has_nvidia_gpu else ("--torch-backend=cpu",)
    if "UV_TORCH_BACKEND" in os.environ:
        torch_options = ()
    # pip is for the user's own additions to .venv.
    requirements = ("pip", "--editable", f"{ROOT}[{','.join(sorted(extras))}]")
    options = ("--python", PYTHON, "--only-binary=:all:", "--compile-bytecode")
    install = (uv, "pip", "install", *options, *requirements)
    print_status("Installing solopix and its libraries")
    installed = try_command(*install, *torch_options)
    if not installed and torch_options:
        print_status("Trying again with PyTorch from the default package index")
        installed = try_command(*install)
    if not installed:
        raise InstallationError("Could not install the libraries.")
    cuda_probe = "import torch; print(torch.cuda.is_available())"
    if has_nvidia_gpu and read_output(PYTHON, "-c", cuda_probe).strip() != "True":
        print_status(
            "The installed PyTorch cannot use the NVIDIA GPU, so networks will run on the CPU. Update the "
            "NVIDIA driver, check that PyTorch's package index can be reached, and delete .venv to try again."
        )


def ensure_environment(extras: set[str], force: bool) -> None:
    """Bring `.venv` up to date. If it is already and not `force`, this uses neither uv nor the network."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = VENV / f"installed-{digest[:16]}"
    reusable = has_required_python()
    installed_extras = (
        set(stamp.read_text(encoding="utf-8").split()) if reusable and stamp.exists() else set()
    )
    if extras <= installed_extras and not force:
        return
    if sys.platform == "linux":
        install_system_packages(testing="test" in extras)
    uv = ensure_uv()
    if not reusable:
        create_venv(uv)
    install_python_packages(uv, extras)
    for old_stamp in VENV.glob("installed-*"):
        old_stamp.unlink()
    stamp.write_text(" ".join(extras | installed_extras), encoding="utf-8")


def main(arguments: list[str]) -> int:
    """Set up the environment, run the command in `arguments`, and return its exit status."""
    command = arguments[0] if arguments else None
    extras = {"hardware"}
    if command == "test":
        extras |= {"cluster", "test"}
    elif command == "install":
        extras |= set(arguments[1:])
    try:
        ensure_environment(extras, force=command == "install")
    except InstallationError as error:
        print_status(f"{error} The cause is above.")
        return 1
    if command == "install":
        return 0
    # Ctrl+C reaches the program too, which needs time to stop the display and close its run.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    if command == "test":
        # Distribute by file, so that two tests never use the same device at once.
        worker_options = ["--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        return subprocess.call(
            [PYTHON, "-P", "-m", "pytest", *worker_options, *arguments[1:]], cwd=ROOT, env=environment
        )
    return subprocess.call([PYTHON, "-P", "-m", "solopix", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
