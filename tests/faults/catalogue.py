"""Every fault of a storm, and how often it strikes."""

from collections.abc import Callable
from dataclasses import dataclass

from . import points as at
from .database_faults import (
    COMMITS,
    deliver_commit_late,
    drop_session,
    dropping_commit,
    fail_postgres_sync,
    failing_postgres,
    fill_postgres_disk,
    partitioning,
    postgres_loses_power,
    restart_postgres,
)
from .faults import (
    dropping,
    fail_sync,
    fill_disk,
    freeze,
    freeze_publisher,
    jumping,
    kill,
    kill_at_boundary,
    lose_power,
    stalling,
)


@dataclass
class Fault:
    name: str
    # The mean number of effects between two of them.
    gap: int
    strike: Callable
    # The part of the world without which it cannot strike.
    needs: str = "oracle"


BOUNDARY_KILL, FREEZE, POWER_LOSS = "kill at a durable boundary", "SIGSTOP", "power loss"
FAULTS = [
    Fault("SIGKILL", 150, kill),
    Fault(BOUNDARY_KILL, 200, kill_at_boundary),
    Fault(FREEZE, 200, freeze),
    Fault("SIGSTOP in a publication", 400, freeze_publisher),
    Fault("request dropped", 40, dropping(at.REQUEST)),
    Fault("answer dropped", 30, dropping(at.ANSWER, at.TICKET)),
    # The longest outlasts a step's time limit.
    Fault("request or answer stalled", 30, stalling((at.REQUEST, at.ANSWER), [0.05, 0.05, 0.2, 0.7, 2.5])),
    Fault("clock jump", 40, jumping("near", "far")),
    Fault("full disk", 400, fill_disk),
    Fault("failed sync", 300, fail_sync),
    Fault(POWER_LOSS, 600, lose_power),
    Fault("database connection dropped", 200, drop_session, "proxy"),
    Fault("dropped before COMMIT", 100, dropping_commit(at.BEFORE_COMMIT), "proxy"),
    Fault("dropped after COMMIT", 100, dropping_commit(at.AFTER_COMMIT), "proxy"),
    Fault("dropped, and COMMIT comes late", 150, deliver_commit_late, "proxy"),
    Fault("stalled at COMMIT", 400, stalling(COMMITS, [0.02, 0.02, 0.1, 0.9]), "proxy"),
    Fault("PostgreSQL restart", 1500, restart_postgres, "cluster"),
    Fault("PostgreSQL power loss", 1000, postgres_loses_power, "cluster"),
    Fault("PostgreSQL clock jump", 300, jumping("database"), "cluster"),
    Fault("PostgreSQL full disk", 3000, failing_postgres(fill_postgres_disk), "cluster"),
    Fault("PostgreSQL failed sync", 3000, failing_postgres(fail_postgres_sync), "cluster"),
    Fault("partition", 1000, partitioning([0.2, 1.2, 2]), "link"),
]
# These outlast the server's patience with a transaction, and a worker's with the server.
SILENCES = [
    Fault("stalled at COMMIT", 10**6, stalling([at.BEFORE_COMMIT], [12]), "proxy"),
    Fault("partition", 10**6, partitioning([25]), "link"),
]
