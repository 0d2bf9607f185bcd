"""How a network that fasttrack trained says what it is, and the check of that."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from fasttrack.models.runtime import Network

_KIND, _VERSION = "fasttrack.kind", "fasttrack.format"


def format_metadata(kind: str, version: int = 1) -> dict[str, str]:
    """Return the ONNX metadata that marks a file as one version of one kind of model."""
    return {_KIND: kind, _VERSION: str(version)}


def stored_format(metadata: Mapping[str, str]) -> tuple[str | None, str | None]:
    """Return the kind and the version that a file's metadata states, or None for each.

    >>> stored_format(format_metadata("scheduler", 2))
    ('scheduler', '2')
    >>> stored_format({"format": "fasttrack-siamese-1"})
    ('siamese', '1')
    """
    if _KIND in metadata:
        return metadata[_KIND], metadata.get(_VERSION)
    # Files from the first release have these two other spellings.
    if "agent_version" in metadata:
        return "agent", metadata["agent_version"]
    kind, _, version = metadata.get("format", "").removeprefix("fasttrack-").rpartition("-")
    return (kind, version) if kind else (None, None)


def check_format(network: Network, kind: str, command: str, newest: int = 1) -> int:
    """Return the format version of a network, which must be of the given kind.

    Args:
        network: The loaded file.
        kind: What it must be, as given to `format_metadata`.
        command: What writes such files, for the message.
        newest: The caller reads every version from 1 to this one.

    Raises:
        ValueError: The file is another kind of model, or has a version that is not known.
    """
    return check_metadata(network.path, network.metadata, kind, command, newest)


def check_metadata(
    path: Path, metadata: Mapping[str, str], kind: str, command: str, newest: int = 1
) -> int:
    """`check_format` for any file that has metadata."""
    found, version = stored_format(metadata)
    if found != kind:
        what = f"is a {found!r} model" if found else "states no format"
        raise ValueError(f"{path} {what}, so it was not written by `{command}`")
    if version not in [str(number) for number in range(1, newest + 1)]:
        raise ValueError(
            f"{path} has format version {version}, and this fasttrack reads up to version"
            f" {newest}; upgrade fasttrack or run `{command}` again"
        )
    return int(str(version))
