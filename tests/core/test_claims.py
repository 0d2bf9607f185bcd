import errno
import os
import stat
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import filelock
import pytest

from fasttrack.core import files
from fasttrack.core.claims import Claim, why_stale
from fasttrack.core.files import atomic_path
from tests.systems import needs_links, not_on_windows, only_on_windows

OUT = Path("out.csv")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def finish(text="whole", path=OUT, **options):
    with Claim(path, True, **options) as claim:
        claim.start().write_text(text)


def interrupt(is_repeatable=True, **options):
    with suppress(KeyboardInterrupt), Claim(OUT, True, **options) as claim:
        claim.start(is_repeatable=is_repeatable).write_text("half")
        raise KeyboardInterrupt


def kill():
    code = (
        "import os; from fasttrack.core.claims import Claim\n"
        "with Claim('out.csv') as claim: claim.start().write_text('half'); os._exit(0)"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, "-c", code], check=True, env=environment)


def contents():
    return {path.name: path.read_text() for path in Path().iterdir()}


@pytest.mark.parametrize("stop", [interrupt, kill])
def test_the_next_run_replaces_our_partial_file_and_keeps_a_users(stop):
    Path("out.partial.csv").write_text("mine")
    stop()
    assert Path("out.partial-2.csv").read_text() == "half"
    finish()
    assert contents() == {"out.csv": "whole", "out.partial.csv": "mine"}


@pytest.mark.parametrize("stop", [interrupt, kill])
def test_a_partial_file_that_someone_changed_is_kept(stop):
    stop()
    Path("out.partial.csv").write_text("corrected")
    if stop is kill:
        later = Path("out.partial.csv").stat().st_mtime + 60
        os.utime("out.partial.csv", (later, later))
    finish()
    assert contents() == {"out.csv": "whole", "out.partial.csv": "corrected"}


def test_what_a_camera_saw_is_never_replaced():
    interrupt(is_repeatable=False)
    finish()
    assert contents() == {"out.csv": "whole", "out.partial.csv": "half"}


def test_an_output_that_appears_during_the_run_is_kept():
    with pytest.raises(FileExistsError, match="--overwrite"), Claim(OUT) as claim:
        claim.start().write_text("ours")
        OUT.write_text("theirs")
    assert (OUT.read_text(), claim.partial.read_text()) == ("theirs", "ours")


@needs_links
def test_two_names_of_one_file_share_a_lock():
    Path("link.csv").symlink_to(OUT)
    with Claim(OUT), pytest.raises(FileExistsError, match="another run"):
        finish(path="link.csv")


@not_on_windows
@pytest.mark.parametrize("mode", [0o600, 0o664])
@pytest.mark.parametrize("in_one_piece", [False, True])
def test_links_are_written_through_and_modes_are_kept(mode, in_one_piece):
    real = Path("store/real")
    real.parent.mkdir()
    real.touch()
    real.chmod(mode)
    OUT.symlink_to(real)
    with atomic_path(OUT) if in_one_piece else Claim(OUT, True) as held:
        draft = held if in_one_piece else held.start()
        draft.write_text("new")
        assert draft.suffix == ".csv"
        assert not stat.S_IMODE(draft.stat().st_mode) & ~mode
    assert OUT.is_symlink()
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == ("new", mode)
    assert list(real.parent.iterdir()) == [real]


def test_a_recipe_lasts_as_long_as_its_output():
    recipe = {"source": "1", "options": "2"}
    finish(recipe=recipe)
    interrupt(recipe=recipe | {"source": "3"})
    assert why_stale(OUT, recipe) is None
    assert why_stale(OUT, recipe | {"options": "3"}) == "its options changed since it was made"
    finish()
    assert "no record" in why_stale(OUT, recipe)


def test_where_locks_are_mandatory(monkeypatch):
    """As on an SMB share, a locked file can be read only through the lock's own descriptor."""
    read_bytes = Path.read_bytes

    def unless_locked(path):
        with path.open("rb") as file:
            if not filelock.lock_descriptor(file.fileno(), blocking=False):
                raise PermissionError(errno.EACCES, "Permission denied")
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", unless_locked)
    for _ in range(3):
        interrupt()
    assert [path.name for path in Path().glob("out*")] == ["out.partial.csv"]
    finish(recipe={"source": "a"})
    with (
        pytest.raises(FileExistsError, match="its source changed"),
        Claim(OUT, recipe={"source": "b"}),
    ):
        pass


def test_a_file_system_without_locks_takes_outputs(monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock, "lock_descriptor", refuse)
    finish()
    assert contents() == {"out.csv": "whole"}


@needs_links
def test_a_link_in_place_of_the_record_is_not_followed():
    Path("notes").write_text("mine")
    Path(".out.csv.run").symlink_to("notes")
    with pytest.raises(OSError, match="symbolic link"):
        finish()
    assert Path("notes").read_text() == "mine"


def test_a_record_that_someone_is_reading_does_not_outlive_its_output():
    finish(recipe={"source": "a"})
    with Path(".out.csv.run").open("rb"):
        finish()
    assert "no record" in why_stale(OUT, {"source": "a"})


def test_a_folder_is_put_back_if_its_successor_cannot_be_renamed(monkeypatch):
    def replace(old, new, real=Path.replace):
        if old.name == "draft":
            raise PermissionError(errno.EACCES, "Access is denied")
        return real(old, new)

    for name in ("draft", "out"):
        Path(name).mkdir()
        Path(name, "labels").write_text(name)
    monkeypatch.setattr(files, "RENAME_PATIENCE_S", 0.1)
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(PermissionError):
        files.publish(Path("draft"), Path("out"))
    assert [Path(name, "labels").read_text() for name in ("draft", "out")] == ["draft", "out"]


def test_an_output_that_is_open_for_a_moment_is_replaced():
    finish("old")
    closer = threading.Timer(0.2, OUT.open("rb").close)
    closer.start()
    finish("new")
    closer.join()
    assert contents() == {"out.csv": "new"}


@only_on_windows
def test_files_that_stay_open_lose_neither_result(monkeypatch):
    monkeypatch.setattr(files, "RENAME_PATIENCE_S", 0.1)
    finish("old")
    with OUT.open("rb"), pytest.raises(PermissionError):
        finish("new")
    assert (OUT.read_text(), Path("out.partial.csv").read_text()) == ("old", "new")
    with Path("out.partial.csv").open("rb"):
        finish("newer")
    assert contents() == {"out.csv": "newer", "out.partial.csv": "new"}
