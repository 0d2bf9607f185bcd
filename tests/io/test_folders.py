import pytest
from PIL import Image

from fasttrack.io.folders import find_inputs
from fasttrack.io.video import read_frames
from tests.io.clips import small_scene, write_video
from tests.systems import needs_links

FRAMES = list(small_scene(4))


def save_pictures(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.fromarray(FRAMES[0]).save(folder / name)


def listing(folder):
    found, skipped = find_inputs(folder)
    return [p.relative_to(folder).as_posix() for p in found], {p.name for p, _ in skipped}


def test_videos_are_found_whatever_their_suffix(tmp_path):
    write_video(tmp_path / "1.264", FRAMES)
    write_video(tmp_path / "2.mjpeg", FRAMES, codec="mjpeg", pix_fmt="yuvj420p")
    write_video(tmp_path / "3.vob", FRAMES, codec="mpeg2video")
    write_video(tmp_path / "4.asf", FRAMES, codec="wmv2")
    write_video(tmp_path / "5.gif", FRAMES, codec="gif", pix_fmt="rgb8")
    write_video(tmp_path / "a.mkv", FRAMES).rename(tmp_path / "10.recording")
    (tmp_path / "report.pdf").write_text("%PDF-1.4")
    (tmp_path / "labels.txt").write_text("car")
    (tmp_path / ".hidden.mp4").touch()
    names = ["1.264", "2.mjpeg", "3.vob", "4.asf", "5.gif", "10.recording"]
    assert listing(tmp_path) == (names, {"report.pdf"})
    assert [len(list(read_frames(tmp_path / name))) for name in names] == [4] * 6


def test_a_poster_does_not_hide_a_video_nor_a_video_a_sequence(tmp_path):
    save_pictures(tmp_path / "film", "poster.jpg")
    save_pictures(tmp_path / "frames", "1.jpg", "2.jpg", "3.avif", "4.jpg")
    (tmp_path / "frames/5.heic").write_text("x")
    for folder in ("film", "frames"):
        write_video(tmp_path / folder / "a.mp4", FRAMES)
    assert listing(tmp_path) == (["film/a.mp4", "frames", "frames/a.mp4"], {"poster.jpg", "5.heic"})
    assert len(list(read_frames(tmp_path / "frames"))) == 4


@needs_links
def test_linked_folders_are_followed_once(tmp_path):
    save_pictures(tmp_path / "elsewhere", "1.png")
    save_pictures(tmp_path / "top/real", "1.png")
    for name, target in [("linked", "elsewhere"), ("alias", "top/real"), ("loop", "top")]:
        (tmp_path / "top" / name).symlink_to(tmp_path / target)
    (tmp_path / "top/gone.mp4").symlink_to(tmp_path / "nothing")
    assert listing(tmp_path / "top") == (["linked", "real"], {"alias", "loop", "gone.mp4"})


def test_a_folder_with_nothing_to_read_says_why(tmp_path):
    (tmp_path / "a.heic").write_text("x")
    with pytest.raises(ValueError, match=r"no videos or images; a\.heic: .*convert"):
        find_inputs(tmp_path)
