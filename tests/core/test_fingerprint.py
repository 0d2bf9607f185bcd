import os
import shutil

import numpy as np

from fasttrack.core import fingerprint as module
from fasttrack.core.fingerprint import fingerprint
from tests.systems import needs_links


def test_values():
    assert fingerprint({"a": 1, "b": {2, 3}}) == fingerprint({"b": {3, 2}, "a": 1})
    long = np.zeros(5000)
    changed = np.where(np.arange(5000) == 2500, 1.0, long)  # Their reprs are the same.
    assert len({fingerprint(value) for value in (1, "1", None, [1], long, changed)}) == 6


def test_a_small_file_counts_by_its_bytes_and_a_large_one_by_its_time(tmp_path, monkeypatch):
    file, copy = tmp_path / "a", tmp_path / "b"
    file.write_text("one")
    shutil.copy(file, copy)
    os.utime(copy, (0, 0))
    assert fingerprint(file) == fingerprint(copy)
    with monkeypatch.context() as patch:
        patch.setattr(module, "MAX_HASHED_BYTES", 2)
        assert fingerprint(file) != fingerprint(copy)
    copy.write_text("two")
    assert fingerprint(file) != fingerprint(copy)


@needs_links
def test_a_folder_counts_by_the_files_below_it(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    before = fingerprint(tmp_path)
    (tmp_path / ".hidden").touch()
    assert fingerprint(tmp_path) == before
    (tmp_path / "sub/1.png").touch()
    assert fingerprint(tmp_path) != before
