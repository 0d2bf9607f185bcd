"""What commits 6474b56 and 2cc8433 stored. It never changes, and every release opens it."""

import io
import lzma
import os
import pickle
import tarfile
from pathlib import Path

VERSION_1 = Path(__file__).parent / "version_1"
VERSION_2 = Path(__file__).parent / "version_2"


def load_pickle(name, version=VERSION_1):
    return pickle.loads(lzma.decompress((version / f"{name}.pickle.xz").read_bytes()))


def unpack(name, version, folder):
    """Write a stored file into `folder`, and return its path."""
    path = folder / Path(name).name
    path.write_bytes(lzma.decompress((version / f"{name}.xz").read_bytes()))
    return path


def unpack_evaluation(version, folder):
    """Write the stored datasets and evaluation folders into `folder`."""
    with tarfile.open(version / "evaluation.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
            os.utime(folder / member.name, (member.mtime,) * 2)  # Receipts hold the footage's.
    for receipt in folder.rglob(".runs/*/*.json"):
        os.utime(receipt)  # As on the machine that ran it: no input is newer.


def named_classes(stored_object):
    """The classes and functions of ours that an object's pickle names."""
    names = set()

    class Listener(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("fasttrack"):
                names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Listener(io.BytesIO(pickle.dumps(stored_object))).load()
    return names
