"""Settings, atomic files, box conversions and cut detection."""

import sys

import pytest

from fasttrack.core import geometry, simd
from fasttrack.core.files import atomic_path
from fasttrack.core.settings import thread_count


def test_thread_count(monkeypatch):
    monkeypatch.setenv("FASTTRACK_THREADS", "3")
    assert (thread_count(), thread_count(5)) == (3, 5)
    monkeypatch.setenv("FASTTRACK_THREADS", "many")
    with pytest.raises(ValueError, match=r"FASTTRACK_THREADS.*'many'"):
        thread_count()


def test_an_unknown_instruction_set_lists_the_choices():
    with pytest.raises(ValueError, match=r"'mmx'.*baseline"):
        simd.select("mmx")


def test_the_instruction_sets_are_those_that_numpy_finds():
    has = pytest.importorskip("numpy._core._multiarray_umath").__cpu_features__
    assert ("avx2" in simd.available()) == (has["AVX2"] and has["FMA3"])
    if sys.platform != "darwin":  # It saves AVX-512's registers only after their first use.
        is_complete = all(has[f"AVX512{part}"] for part in ("F", "BW", "DQ", "VL"))
        assert ("avx512" in simd.available()) == is_complete


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.txt"
    with atomic_path(path) as temporary:
        temporary.write_text("whole")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:
        temporary.write_text("ha")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["whole"]


def test_box_conversions():
    xyxy = [2, 4, 12, 8]
    assert geometry.xyxy_to_xywh(xyxy).tolist() == [2, 4, 10, 4]
    assert geometry.xyxy_to_cxcywh([xyxy]).tolist() == [[7, 6, 10, 4]]
    assert geometry.xywh_to_xyxy([2, 4, 10, 4]).tolist() == xyxy
    assert geometry.cxcywh_to_xyxy([7, 6, 10, 4]).tolist() == xyxy
    assert geometry.clip_xyxy([-1, 4, 12, 8], (6, 10, 3)).tolist() == [0, 4, 10, 6]
