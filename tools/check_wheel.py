"""Build the wheel, compare it with the source tree, install it in a new directory and run the demo there.

`--git` builds the last commit through its git URL. The libraries are those of the running Python.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def build_wheel(directory: Path, from_git: bool) -> Path:
    """Build a wheel in `directory` and return its path."""
    # setuptools would include stale files from an earlier build.
    shutil.rmtree(ROOT / "build", ignore_errors=True)
    source = f"git+{ROOT.as_uri()}" if from_git else ROOT
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", directory, source], check=True)
    return next(directory.glob("solopix-*.whl"))


def list_source_files() -> set[str]:
    """Return the names that the files of the source tree should have in the wheel."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    packages = {
        ROOT / directory: name for name, directory in project["tool"]["setuptools"]["package-dir"].items()
    }
    names = set()
    for directory, package in packages.items():
        for path in directory.rglob("[!.]*"):
            package_root = next(parent for parent in path.parents if parent in packages)
            if package_root == directory and path.is_file() and "__pycache__" not in path.parts:
                names.add(f"{package.replace('.', '/')}/{path.relative_to(directory).as_posix()}")
    return names


def check_wheel_contents(wheel: Path) -> None:
    """Exit if `wheel` differs from the tree. setuptools silently omits what pyproject.toml does not list."""
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    actual = {name for name in names if ".dist-info/" not in name}
    expected = list_source_files()
    if actual != expected:
        sys.exit(
            f"Not in the wheel: {sorted(expected - actual)}. Not in the tree: {sorted(actual - expected)}."
        )
    if not any(name.endswith("/licenses/LICENSE") for name in names):
        sys.exit("The wheel has no licence.")


def install_wheel(wheel: Path, environment_directory: Path) -> Path:
    """Install `wheel` in a new virtual environment, and return its scripts directory."""
    venv.create(environment_directory, symlinks=os.name != "nt")
    subprocess.run([*PIP, "--python", environment_directory, "install", "--no-deps", wheel], check=True)
    paths = sysconfig.get_paths(
        "venv", {"base": str(environment_directory), "platbase": str(environment_directory)}
    )
    # Python skips the .pth files of a directory added this way, which excludes an editable solopix.
    Path(paths["purelib"], "libraries.pth").write_text(sysconfig.get_path("purelib"), encoding="locale")
    return Path(paths["scripts"])


def run_smoke_test(scripts_directory: Path, directory: Path) -> None:
    """Run the demo and a reconstruction from the installed copy, in `directory`."""
    environment = os.environ | {
        "SOLOPIX_HOME": str(directory),
        "QT_QPA_PLATFORM": "offscreen",
        "PYTHONPATH": "",
    }

    def run_program(program: str, *arguments: str | Path) -> None:
        subprocess.run(
            [scripts_directory / program, *arguments], cwd=directory, env=environment, check=True, timeout=300
        )

    run_program("python", "-P", ROOT / "tools" / "watch_demo.py")
    # The demo loads only one of the two shipped models.
    [demo_run] = (directory / "runs").glob("run-*")
    run_program(
        "solopix",
        "reconstruct",
        demo_run,
        "--model",
        "general",
        "--channel",
        "polarization",
        "--out",
        "x.png",
    )


def main() -> None:
    """Build, check, install and run the wheel."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="outside the checkout; it must not exist")
    parser.add_argument("--git", action="store_true")
    arguments = parser.parse_args()
    directory = arguments.directory.resolve()
    directory.mkdir(parents=True)
    wheel = build_wheel(directory, arguments.git)
    check_wheel_contents(wheel)
    run_smoke_test(install_wheel(wheel, directory / "venv"), directory)


if __name__ == "__main__":
    main()
