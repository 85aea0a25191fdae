"""Trials of a Stepwell that lacks one of its safeguards. They pass only if the suite catches that."""

from . import points as at
from .crew import LONG_LEASE
from .plans import Run, Step
from .sweeps import cut_power, strike_nth
from .zombies import zombies

FENCE = b"AND fence = ? AND attempt = ? AND status = 'running'"
NO_FENCE = b"AND (fence = ? OR attempt = ? OR 1 = 1)".ljust(len(FENCE))


async def without_fence(world):
    program = world.binary.read_bytes()
    if FENCE not in program:
        raise RuntimeError(f"the binary does not hold the text of the fence: {FENCE.decode()}")
    world.binary = world.root / "stepwell-without-fence"
    world.binary.write_bytes(program.replace(FENCE, NO_FENCE))
    world.binary.chmod(0o700)
    await zombies(world)


async def without_sync(world):
    """The run is safely submitted. From then on no sync of the ledger keeps anything."""
    await world.person.submit(Run("r0000", [Step("r0000.s0", 1)]))
    world.disk.skips_ledger_syncs = True
    world.crew.keep(world.homes[0], LONG_LEASE)
    finished = world.story.meanwhile(world.person.attend())
    await strike_nth(world, 0, lambda point: point.kind == at.ANSWER, cut_power, finished)
    await finished
