"""Where the installed programs are."""

import shutil
import subprocess
import sys
from pathlib import Path

from options import PEERS_DIR

TOOLS = PEERS_DIR / "tools"
VENV = PEERS_DIR / "venv"
NODE_MODULES = PEERS_DIR / "restate" / "node_modules"
WORKERS = Path(__file__).resolve().parent / "workers"


def output_of(*command: object) -> str:
    argv = [str(part) for part in command]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def require(name: str, purpose: str) -> str:
    return shutil.which(name) or sys.exit(f"run: {name} is not on PATH; it is needed to {purpose}")


def postgres_program(name: str) -> str:
    found = shutil.which(name)
    if not found and shutil.which("pg_config"):
        found = shutil.which(name, path=output_of("pg_config", "--bindir"))
    return found or sys.exit(
        f"run: PostgreSQL's {name} is neither on PATH nor in `pg_config --bindir`; "
        "install PostgreSQL's server programs"
    )


def restate_server() -> Path | None:
    """The binary itself: its npm launcher would add a Node.js process to the memory figures."""
    return next(NODE_MODULES.glob("@restatedev/restate-server-*/bin/restate-server"), None)
