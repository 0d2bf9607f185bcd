import json
import os

import pytest

from fasttrack.io.outputs import ResultWriter, check_outputs, claim_outputs
from fasttrack.io.step import Step
from fasttrack.io.video import read_frames
from tests.io.clips import write_video
from tests.io.writers.steps import FRAME, RESULTS, write
from tests.systems import not_on_windows, only_on_windows


def test_an_interrupt_leaves_readable_partial_files_and_the_old_result(tmp_path):
    def interrupted():
        yield from RESULTS
        raise KeyboardInterrupt

    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write(
            [tmp_path / f"a.{end}" for end in ("csv", "json", "mp4")], interrupted(), overwrite=True
        )
    names = sorted(path.name for path in tmp_path.glob("a.*"))
    assert names == ["a.csv", "a.partial.csv", "a.partial.json", "a.partial.mp4"]
    assert (tmp_path / "a.csv").read_text() == "old"
    assert len(json.loads((tmp_path / "a.partial.json").read_text())["images"]) == 2
    assert len(list(read_frames(tmp_path / "a.partial.mp4"))) == 2


def test_outputs_are_checked(tmp_path):
    source, old = tmp_path / "in.partial.mp4", tmp_path / "old.csv"
    source.touch()
    old.touch()
    os.link(source, tmp_path / "alias.mp4")
    for outputs, message in [
        ([source], "also an input"),
        ([tmp_path / "alias.mp4"], "also an input"),
        ([tmp_path / "in.mp4"], "also an input"),
        ([tmp_path / "a.csv", tmp_path / "." / "a.csv"], "written twice"),
        ([tmp_path], "is a folder"),
        ([tmp_path / "nowhere" / "a.csv"], "there is no folder"),
        ([old / "a.csv"], "cannot write"),
    ]:
        with pytest.raises((OSError, ValueError), match=message):
            check_outputs(outputs, [source], overwrite=True)
    with pytest.raises(FileExistsError, match="--overwrite"):
        ResultWriter(old)
    with pytest.raises(ValueError, match=r"must end in \.mp4"):
        ResultWriter(tmp_path / "a.gif")


@not_on_windows
def test_a_pipe_is_no_output(tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    with pytest.raises(OSError, match="not a regular file"):
        check_outputs([tmp_path / "pipe.csv"], overwrite=True)


@only_on_windows
def test_an_output_that_a_spreadsheet_holds_is_refused_before_the_run(tmp_path):
    import _winapi

    (path := tmp_path / "a.csv").touch()
    share_reading = 1
    handle = _winapi.CreateFile(
        str(path), _winapi.GENERIC_READ, share_reading, 0, _winapi.OPEN_EXISTING, 0, 0
    )
    try:
        with pytest.raises(OSError, match="open in another program"):
            check_outputs([path], overwrite=True)
    finally:
        _winapi.CloseHandle(handle)


@pytest.mark.parametrize("name", ["a.mp4", "a b.mp4"])
def test_an_input_given_as_a_url_is_not_replaced(tmp_path, name):
    video = write_video(tmp_path / name, [FRAME])
    for url in (video.as_uri(), f"file://{video}"):
        with pytest.raises(ValueError, match="also an input"):
            check_outputs([video], [url], overwrite=True)
        with pytest.raises(ValueError, match="also an input"):
            ResultWriter(video, source=url, overwrite=True)


def test_a_second_run_is_refused_and_frees_what_it_held(tmp_path):
    path, other = tmp_path / "a.csv", tmp_path / "b.csv"
    with ResultWriter(path) as first:
        first.write(Step(*RESULTS[1]))
        with pytest.raises(FileExistsError, match="another run is writing"):
            write([other, path], RESULTS, overwrite=True)
        with pytest.raises(FileExistsError, match="another run"), claim_outputs([path]):
            pass
        first.write(Step(*RESULTS[1]))
    assert path.read_text("utf-8").count("\n") == 5
    assert list(tmp_path.iterdir()) == [path]


def test_a_custom_writer_gets_the_same_care(tmp_path):
    class Counter:
        def __init__(self, path):
            self.path, self.boxes = path, 0

        def write(self, step):
            self.boxes += len(step.detections)

        def close(self):
            self.path.write_text(f"{self.boxes} in {self.path.name}")

    write([], RESULTS, custom={tmp_path / "a.log": Counter})
    assert (tmp_path / "a.log").read_text() == "2 in a.partial.log"
