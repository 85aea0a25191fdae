"""What all the trials share, and is made once."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import namespaces, postgres


@dataclass
class Kit:
    root: Path
    binary: Path
    probe: Path
    shim: Path
    # A home with the probe in it, which spares each trial compiling that.
    home: Path
    cluster: Path
    has_namespaces: bool


def prepare(root, binary, guests, with_postgres):
    # PostgreSQL may run as another user, who has to reach the shim and the clusters.
    root.chmod(0o711)
    shim = root / "shim.so"
    flags = ["-shared", "-fPIC", "-O2", "-Wall", "-Wextra", "-ftls-model=initial-exec"]
    source = Path(__file__).with_name("shim.c")
    subprocess.run([os.environ.get("CC", "cc"), *flags, "-o", shim, source, "-ldl"], check=True)
    shim.chmod(0o755)

    # A build that ends while the suite runs must not change what it tests.
    binary = Path(shutil.copy(binary, root / "stepwell"))
    probe, home = guests / "probe.wasm", root / "template"
    add = [binary, "module", "add", probe, "--name", "probe"]
    subprocess.run(add, env={"STEPWELL_HOME": str(home)}, check=True, stdout=subprocess.DEVNULL)

    has_namespaces = False
    if with_postgres:
        postgres.make_template(root / "cluster")
        obstacle = namespaces.obstacle()
        has_namespaces = obstacle is None
        if obstacle:
            print(f"SKIPPED: the partition, since {obstacle}", flush=True)
    return Kit(root, binary, probe, shim, home, root / "cluster", has_namespaces)
