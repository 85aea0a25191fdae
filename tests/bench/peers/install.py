"""Installs the pinned versions of what one peer needs, unless they are there already."""

import json
import os
import subprocess
import sys

import options
from programs import NODE_MODULES, TOOLS, VENV, postgres_program, require, restate_server

# Restate's SDK installs on Node.js 20 but fails there at the first call.
NODE = {"nodejs": "24.16.0"}
RESTATE = {"@restatedev/restate-server": "1.8.1", "@restatedev/restate-sdk": "1.17.2"}
DBOS = {"dbos": "3.9.0", "sqlalchemy": "2.1.10", "psycopg": "3.3.11"}
TEMPORAL_SERVER = {"temporalio-cli": "1.7.0"}
TEMPORAL_SDK = {"temporalio": "1.38.0", "protobuf": "7.37.1"}

Pins = dict[str, str]


def install(command: list[object], pins: Pins, separator: str, env: dict[str, str] | None = None) -> None:
    wanted = [f"{name}{separator}{version}" for name, version in pins.items()]
    print(f"run: installing {' '.join(wanted)}", flush=True)
    if subprocess.run([*map(str, command), *wanted], env=env, check=False).returncode:
        sys.exit(f"run: could not install {' '.join(wanted)}")


def from_conda_forge(pins: Pins) -> None:
    if all(any(TOOLS.glob(f"conda-meta/{name}-{version}-*.json")) for name, version in pins.items()):
        return
    micromamba = require("micromamba", f"install {', '.join(pins)} from conda-forge")
    verb = "install" if (TOOLS / "conda-meta").is_dir() else "create"
    flags = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    install([micromamba, verb, *flags, "--prefix", TOOLS], pins, "=")


def npm_version(name: str) -> str | None:
    manifest = NODE_MODULES / name / "package.json"
    return json.loads(manifest.read_text())["version"] if manifest.exists() else None


def from_npm(pins: Pins) -> None:
    if restate_server() and all(npm_version(name) == version for name, version in pins.items()):
        return
    NODE_MODULES.parent.mkdir(exist_ok=True)
    # --ignore-scripts: the server's package has an install-time analytics hook.
    flags = ["--save-exact", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
    env = {**os.environ, "PATH": f"{TOOLS / 'bin'}:{os.environ['PATH']}"}
    install([TOOLS / "bin" / "npm", "install", *flags, "--prefix", NODE_MODULES.parent], pins, "@", env)


def from_pypi(pins: Pins) -> None:
    present = {path.stem.lower() for path in VENV.glob("lib/*/site-packages/*.dist-info")}
    if not all(f"{name}-{version}" in present for name, version in pins.items()):
        install([VENV / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check"], pins, "==")


def main() -> None:
    peer = options.parse().peer
    if peer == "dbos-postgres":
        for name in ("initdb", "postgres", "pg_isready"):
            postgres_program(name)
    options.PEERS_DIR.mkdir(parents=True, exist_ok=True)
    if not (VENV / "bin" / "pip").exists():
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    if peer == "restate":
        from_conda_forge(NODE)
        from_npm(RESTATE)
    elif peer == "temporal-tuned":
        from_conda_forge(TEMPORAL_SERVER)
        from_pypi(TEMPORAL_SDK)
    else:
        from_pypi(DBOS)


if __name__ == "__main__":
    main()
