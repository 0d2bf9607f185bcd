"""Loading the two small networks: the aggregator's and the scheduler's."""

from __future__ import annotations

import os

from fasttrack.models.runtime import Network

# Stored in each file; raise one when its network's inputs or outputs change meaning.
FORMATS = {"aggregator": "1", "scheduler": "1"}


def format_metadata(kind: str) -> dict[str, str]:
    """What a trained file says about itself."""
    return {"fasttrack.kind": kind, "fasttrack.format": FORMATS[kind]}


def load_network(path: str | os.PathLike[str], kind: str) -> Network:
    """The network in a file written by ``fasttrack train <kind>``."""
    # A call takes microseconds, so a second thread could only slow it.
    network = Network(path, threads=1)
    if network.metadata.get("fasttrack.kind") != kind:
        raise ValueError(f"{os.fspath(path)} was not written by `fasttrack train {kind}`")
    if (version := network.metadata.get("fasttrack.format")) != FORMATS[kind]:
        raise ValueError(
            f"{os.fspath(path)} has format version {version}, and this fasttrack reads version"
            f" {FORMATS[kind]}; upgrade fasttrack or train it again"
        )
    return network
