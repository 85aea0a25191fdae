"""A real PostgreSQL cluster, on a machine of its own as far as the shim is concerned."""

import asyncio
import os
import pwd
import shutil
import signal
import subprocess
from pathlib import Path

from .processes import Process, text_of
from .shim import Machine
from .story import PATIENCE, within

SETTINGS = {
    "listen_addresses": "",
    "shared_buffers": "32MB",
    "dynamic_shared_memory_type": "mmap",
    "min_wal_size": "4MB",
    "max_wal_size": "32MB",
    "recovery_init_sync_method": "syncfs",
    "wal_sync_method": "fdatasync",
    # A crash ends the whole server, which the suite then starts again.
    "restart_after_crash": "off",
    "log_checkpoints": "off",
}


def programs():
    """The directory of the newest server that is installed."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if not initdb:
        raise SystemExit("error: PostgreSQL is not installed\nhint: install it, or pass `--database sqlite`")
    return Path(initdb).resolve().parent


def owner():
    """PostgreSQL refuses to run as root."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def as_owner():
    user = owner()
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}


def make_directory(path):
    path.mkdir(mode=0o700)
    if user := owner():
        os.chown(path, user.pw_uid, user.pw_gid)


def make_template(path):
    make_directory(path)
    # The suite copies a segment at each sync, so they are small.
    options = ["--username=stepwell", "--auth=trust", "--no-sync", "--wal-segsize=1", "--no-locale", "-EUTF8"]
    command = [programs() / "initdb", *options, path]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=path, **as_owner())


class Cluster:
    def __init__(self, world):
        self.path, self.log = world.root / "postgres", world.root / "postgres.log"
        subprocess.run(["cp", "-a", world.kit.cluster, self.path], check=True)
        self.socket = self.path / ".s.PGSQL.5432"
        self.machine = world.machines["database"] = Machine("database", world, owner())
        self.server = None
        # A page of a table is written only after its WAL is synced, so losing the WAL is the worst case.
        world.disk.watch_log(self.path / "pg_wal", "*")

    async def start(self):
        self.save_log()
        settings = {**SETTINGS, "unix_socket_directories": self.path}
        command = [programs() / "postgres", "-D", self.path, *(f"--{k}={v}" for k, v in settings.items())]
        self.server = Process(command, self.machine.environment, cwd=self.path, **as_owner())
        await within(PATIENCE, lambda: self.is_ready() or not self.server.alive)
        if not self.is_ready():
            raise RuntimeError(f"PostgreSQL does not start: {text_of(self.server.err)}")

    def is_ready(self):
        return "ready to accept connections" in text_of(self.server.err)

    async def stop(self, how):
        self.server.signal(how)
        await self.server.wait()

    def kill(self):
        """Returns what to wait for."""
        return [*self.server.kill_with_children(), self.server.wait()]

    def save_log(self):
        if self.server:
            with self.log.open("a") as log:
                log.write(text_of(self.server.err))

    async def close(self):
        if self.server:
            # This frees its shared memory, which SIGKILL would leave behind.
            self.server.signal(signal.SIGQUIT)
            await within(10, lambda: not self.server.alive)
            await asyncio.gather(*self.kill())
            self.save_log()
