"""Certificates, logins, and telling a camera from a recording."""

import shutil
import socket

import pytest

from fasttrack import CameraGroup, Detections
from fasttrack.io.sources import RefusedLoginError
from fasttrack.io.video import VideoReader
from tests.io.clips import small_scene, write_video
from tests.io.live.servers import make_certificate, rtsp_camera, web_server

needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
PLAYLIST = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:0.7,\n{}\n#EXT-X-ENDLIST\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    for name in ("a.h264", "a.ts"):
        write_video(folder / name, small_scene(20), options={"bf": "0"})
    (folder / "a.m3u8").write_text(PLAYLIST.format("a.ts"))
    return folder


def frames_of(url):
    return len(list(VideoReader(url, stop=5, max_lag=float("inf"))))


@needs_openssl
@pytest.mark.parametrize("name", ["a.ts", "a.m3u8", "rtsps"])
def test_a_certificate_is_verified(folder, tmp_path, monkeypatch, name):
    certificate = make_certificate(tmp_path, "server", "IP:127.0.0.1")
    camera = rtsp_camera(folder / "a.h264", certificate=certificate)
    with camera if name == "rtsps" else web_server(folder, certificate) as address:
        with pytest.raises(OSError, match=r"not trusted \(self.signed.*FASTTRACK_TRUST"):
            frames_of(f"{address}/{name}")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert frames_of(f"{address}/{name}") == 5
        if socket.gethostbyname("localhost") == "127.0.0.1":
            with pytest.raises(OSError, match="Hostname mismatch"):
                frames_of(f"{address}/{name}".replace("127.0.0.1", "localhost"))


@needs_openssl
@pytest.mark.parametrize("name", ["a.ts", "a.m3u8", "rtsps"])
def test_a_cameras_own_certificate_is_trusted_whatever_it_names(
    folder, tmp_path, monkeypatch, name
):
    own, other = (make_certificate(tmp_path, each) for each in ("camera.local", "other.local"))
    camera = rtsp_camera(folder / "a.h264", certificate=own)
    with camera if name == "rtsps" else web_server(folder, own) as address:
        monkeypatch.setenv("FASTTRACK_TRUST", str(other))
        with pytest.raises(OSError, match="not trusted"):
            frames_of(f"{address}/{name}")
        other.write_text(other.read_text() + own.read_text())
        assert frames_of(f"{address}/{name}") == 5
        other.write_text("nothing")
        with pytest.raises(ValueError, match="holds no certificate"):
            frames_of(f"{address}/{name}")


@needs_openssl
def test_a_playlists_segments_are_verified_too(folder, tmp_path, monkeypatch):
    good, bad = (make_certificate(tmp_path, name, "IP:127.0.0.1") for name in ("good", "bad"))
    monkeypatch.setenv("SSL_CERT_FILE", str(good))
    with web_server(tmp_path, good) as listing, web_server(folder, bad) as segments:
        (tmp_path / "a.m3u8").write_text(PLAYLIST.format(f"{segments}/a.ts"))
        with pytest.raises(OSError, match="cannot open"):
            frames_of(f"{listing}/a.m3u8")


@needs_openssl
def test_a_live_playlist_is_fetched_again(folder, tmp_path, monkeypatch):
    certificate = make_certificate(tmp_path, "server", "IP:127.0.0.1")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    shutil.copy(folder / "a.ts", tmp_path)
    playlist = PLAYLIST.format("a.ts").removesuffix("#EXT-X-ENDLIST\n")
    (tmp_path / "a.m3u8").write_text(playlist)
    with web_server(tmp_path, certificate) as address:
        reader = VideoReader(f"{address}/a.m3u8", stop=30, max_lag=float("inf"))
        (tmp_path / "a.m3u8").write_text(playlist + "#EXTINF:0.7,\na.ts\n" * 2)
        assert (reader.is_live, len(list(reader)), reader.reconnections) == (True, 30, 0)


def test_a_refused_login_is_not_repeated(folder):
    logins = []
    with rtsp_camera(folder / "a.h264", login="me:right", logins=logins) as address:
        wrong, right = (address.replace("//", f"//me:{word}@") for word in ("wrong", "right"))
        cameras = CameraGroup([wrong, right], lambda _: Detections.empty(), stop=3)
        assert [feed.position for feed, _ in cameras] == [1, 1, 1]
    assert logins.count("me:wrong") == 1
    assert isinstance(error := cameras.feeds[0].error, RefusedLoginError)
    assert "401" in str(error) and "wrong" not in str(error)


@pytest.mark.parametrize(
    ("span", "is_live"),
    [("clock=0-", True), ("smpte=0:10:00-", True), ("npt=now-", True), ("npt=0-10", False)],
)
def test_rtsp_is_live_unless_it_states_a_length(folder, span, is_live):
    with rtsp_camera(folder / "a.h264", sdp=f"a=range:{span}\r\n") as address:
        reader = VideoReader(f"{address}/gate")
        assert reader.is_live == is_live
        reader.close()
