"""Runs one workload on one peer, on an empty data directory, and prints one JSON line."""

import argparse
import os
from pathlib import Path
from urllib.parse import urlsplit

HOST = "127.0.0.1"
PEERS_DIR = Path(os.environ["PEERS_DIR"]).resolve()

PEERS = ("restate", "dbos", "dbos-postgres", "temporal-tuned")
WORKLOADS = ("chain", "fan", "effects", "single", "cold", "recovery", "syncs", "effect-syncs")
CHAINS = ("chain", "effects", "syncs", "effect-syncs")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def loopback_url(text: str) -> str:
    url = urlsplit(text)
    if url.scheme != "http" or url.hostname != HOST or not url.port:
        raise argparse.ArgumentTypeError(f"expected http://{HOST}:PORT/PATH")
    return text


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--sync-ms", type=positive, metavar="MS", help="make every sync this much slower")
    parser.add_argument("--url", type=loopback_url, help="POST to the caller's server; the caller counts")
    parser.add_argument("--steps", type=positive, metavar="N", help="the length of a chain")
    options = parser.parse_args()
    if options.url and options.workload not in ("effects", "effect-syncs"):
        parser.error("--url is for effects and effect-syncs")
    if options.steps and options.workload not in CHAINS:
        parser.error(f"--steps is for {', '.join(CHAINS)}")
    return options
