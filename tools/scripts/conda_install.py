"""Installs conda-forge packages into a folder, on a machine that has no conda client."""

import asyncio
import json
import shutil
import sys
import tempfile
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str]) -> None:
    with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=Path(scratch)),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=Path(scratch), show_progress=sys.stderr.isatty())
        # Whoever passes a library on must pass its licence on too, and conda leaves that in its cache.
        for licences in Path(scratch).glob("**/info/licenses"):
            name = json.loads((licences.parent / "index.json").read_text())["name"]
            shutil.copytree(licences, prefix / "licences" / name, dirs_exist_ok=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit("usage: conda_install.py FOLDER PACKAGE...")
    asyncio.run(install(Path(sys.argv[1]).resolve(), sys.argv[2:]))
