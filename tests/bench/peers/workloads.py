"""What is measured. Stepwell's side must keep to the same definitions."""

import math
import threading
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import Future

from effect_server import serving
from memory import memory_mib
from peer import Job, Peer

Figures = dict[str, float]


def complete(peer: Peer, job: Job) -> int:
    done = peer.execute(job)
    if done != job.steps:
        raise RuntimeError(f"the run completed {done} of {job.steps} steps")
    return done


def in_background(peer: Peer, job: Job) -> Future[int]:
    """Uses a daemon thread, so that a stuck run cannot outlast the time limit."""
    future: Future[int] = Future()

    def work() -> None:
        try:
            future.set_result(complete(peer, job))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def start_warm(peer: Peer) -> None:
    peer.start()
    for _ in range(20):
        complete(peer, Job())
    time.sleep(2)


def chain(peer: Peer, options: Namespace, url: str = "") -> Figures:
    start_warm(peer)
    job = Job(options.steps or (200 if options.sync_ms else 1000), url)
    return {"steps": job.steps, "steps_per_s": job.steps / seconds(lambda: complete(peer, job))}


def syncs(peer: Peer, options: Namespace, url: str = "") -> Figures:
    start_warm(peer)
    job = Job(options.steps or 100, url)
    began = time.time()
    complete(peer, job)
    calls = peer.processes.disk.syncs_between(began, time.time())
    return {"steps": job.steps, "syncs_per_step": calls / job.steps}


def posting(workload: Callable[[Peer, Namespace, str], Figures], peer: Peer, options: Namespace) -> Figures:
    """The same chain, with a POST in each step. The warm-up makes none."""
    if options.url:
        return workload(peer, options, options.url)
    with serving() as server:
        figures = workload(peer, options, server.url)
    if server.posts != figures["steps"]:
        raise RuntimeError(f"the server counted {server.posts} POSTs for {figures['steps']} steps")
    return {**figures, "posts": server.posts, "connections": server.connections}


def fan(peer: Peer, _options: Namespace) -> Figures:
    start_warm(peer)
    idle = memory_mib(peer.processes.pids(), "idle")
    began = time.perf_counter()
    runs = [in_background(peer, Job(steps=10)) for _ in range(200)]
    rate = sum(run.result() for run in runs) / (time.perf_counter() - began)
    return {"steps_per_s": rate, **idle, **memory_mib(peer.processes.pids(), "after")}


def single(peer: Peer, _options: Namespace) -> Figures:
    start_warm(peer)
    times = sorted(seconds(lambda: complete(peer, Job())) for _ in range(200))
    return {f"p{p}_ms": 1000 * times[math.ceil(len(times) * p / 100) - 1] for p in (50, 99)}


def cold(peer: Peer, _options: Namespace) -> Figures:
    return {"cold_ms": 1000 * (seconds(peer.start) + seconds(lambda: complete(peer, Job())))}


def recovery(peer: Peer, _options: Namespace) -> Figures:
    """The repeated POST stalls too, so the figure includes that second."""
    start_warm(peer)
    with serving(stall_s=1) as server:
        job = Job(url=server.url)
        submitted = in_background(peer, job)
        server.first_post.wait()
        time.sleep(0.3)
        peer.processes.kill("worker")
        killed = time.perf_counter()
        peer.start_worker()
        if peer.result_after_restart(job, submitted) != job.steps:
            raise RuntimeError("the run did not complete after the restart")
        return {"recovery_ms": 1000 * (time.perf_counter() - killed), "posts": server.posts}


WORKLOADS: dict[str, Callable[[Peer, Namespace], Figures]] = {
    "chain": chain,
    "fan": fan,
    "effects": lambda peer, options: posting(chain, peer, options),
    "single": single,
    "cold": cold,
    "recovery": recovery,
    "syncs": syncs,
    "effect-syncs": lambda peer, options: posting(syncs, peer, options),
}
