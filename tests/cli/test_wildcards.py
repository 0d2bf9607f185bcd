from pathlib import Path

from fasttrack.cli.wildcards import expand_wildcards


def test_only_patterns_that_match_are_expanded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b.mp4", "a.mp4", "[x] 1.mkv", "x 1.mkv"):
        Path(name).touch()
    kept = ["-o", "{name}.csv", "*.avi", "[ab].mp4", "rtsp://cam.example/live?channel=1"]
    assert expand_wildcards(["*.mp4", "[x] ?.mkv", *kept]) == ["a.mp4", "b.mp4", "[x] 1.mkv", *kept]
