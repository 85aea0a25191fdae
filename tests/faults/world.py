"""All that one trial sets up: homes, a database, the oracle and the real directory."""

import asyncio
import contextlib
import shutil
from random import Random
from urllib.parse import quote

from . import plans
from .crew import Crew, Home
from .disk import Disk
from .namespaces import Link
from .oracle import Oracle
from .person import Person
from .points import Points
from .postgres import Cluster
from .proxy import Proxy
from .server import listen
from .shim import Machine

# Few enough that no worker can take all the runs in flight.
CONCURRENCY = 6


class World:
    def __init__(self, kit, root, story, seed):
        self.kit, self.root, self.story = kit, root, story
        # The plans have a generator of their own, so that timing cannot change them.
        self.random, self.plan_random = Random(seed), Random(f"plans {seed}")
        self.binary = kit.binary
        self.cleanup = contextlib.AsyncExitStack()
        self.points = Points()
        self.disk = self.cleanup.enter_context(contextlib.closing(Disk(root)))
        self.oracle = Oracle(story, self.points)
        self.crew = Crew(self)
        self.person = Person(self)
        self.machines = {"near": Machine("near", self)}
        self.cluster = self.proxy = self.link = None
        # Held by a fault that takes the database or the power away.
        self.outage = asyncio.Lock()
        self.disk_has_failed = False
        self.shared_results = {}

        (root / "plans").mkdir()
        self.data = root / "data"
        for pair in range(plans.PAIRS):
            for file in plans.pair_of_files(pair):
                (self.data / file).parent.mkdir(parents=True, exist_ok=True)
                (self.data / file).touch()
        self.disk.watch_tree(self.data)

    async def open(self, database):
        """Sets `homes`, in which workers run, and `desk`, in which the operator does."""
        if database == "sqlite":
            self.desk = self.make_home("home", "near")
            self.homes = [self.desk]
            shutil.copytree(self.kit.home, self.desk.path, dirs_exist_ok=True)
            self.disk.watch_log(self.desk.path, "ledger.sqlite", "ledger.sqlite-wal")
        else:
            await self.open_postgres()
            await self.person.insist("module", "add", self.kit.probe, "--name", "probe")

    async def open_postgres(self):
        self.cluster = Cluster(self)
        self.cleanup.push_async_callback(self.cluster.close)
        await self.cluster.start()
        self.proxy = Proxy(self.cluster.socket, self.points)
        self.cleanup.callback(self.proxy.close)
        self.machines["far"] = Machine("far", self)
        far, prefix = listen(), ()
        if self.kit.has_namespaces:
            self.link = self.cleanup.enter_context(Link())
            # The far worker still reaches the oracle while it is cut off from the database.
            self.oracle.server.serve(self.link.listen_far(self.oracle.server.port))
            far, prefix = self.link.listen_near(), self.link.prefix
        self.desk = self.make_home("desk", "near", quote(str(self.cluster.path), safe=""))
        self.homes = [
            self.make_home("near", "near", await self.proxy.serve(listen(), "near")),
            self.make_home("far", "far", await self.proxy.serve(far, "far"), prefix),
        ]

    def make_home(self, name, machine, address=None, prefix=()):
        path = self.root / name
        path.mkdir(mode=0o700)
        shutil.copytree(self.kit.home / "compiled", path / "compiled")
        config = f"concurrency = {CONCURRENCY}\n"
        if address:
            config += f'database = "postgres://stepwell@{address}/postgres?sslmode=disable"\n'
        (path / "config.toml").write_text(config)
        (path / "policy.toml").write_text(plans.policy(self.oracle.url, self.data))
        (path / "workspaces").mkdir(mode=0o700)
        self.disk.watch_tree(path / "workspaces")
        return Home(path, self.machines[machine], prefix)

    async def lose_power(self):
        """Of every machine at once. Says what was lost."""
        async with self.outage:
            await asyncio.gather(*self.crew.cut_power(), *(self.cluster.kill() if self.cluster else []))
            lost = self.disk.lose_logs(self.random), self.disk.lose_trees()
            if self.cluster:
                await self.cluster.start()
            self.crew.powered.set()
        return "{} of the database's files and {} other files or names go back".format(*lost)

    async def close(self):
        await asyncio.gather(*self.crew.cut_power())
        await self.cleanup.aclose()
