"""Install CPython from conda-forge. Usage: install_conda_python.py VERSION PREFIX

The launcher runs this where uv cannot download Python, as behind a firewall that blocks GitHub.
"""

import asyncio
import sys

import rattler


async def install_python(version: str, prefix: str) -> None:
    """Install the latest patch release of `version`, built with the GIL, into `prefix`."""
    specs = [f"python {version}.*", f"python_abi * *_cp{version.replace('.', '')}"]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix)


if __name__ == "__main__":
    asyncio.run(install_python(*sys.argv[1:]))
