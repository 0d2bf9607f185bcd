from pathlib import Path

import pytest

from fasttrack.io.sources import local_path, locate, source_name, source_stem
from tests.systems import only_on_windows


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://cam.example/live?user=me@x.example&token=SECRET", "https://cam.example/live"),
        ("https://cam.example:8443/live?user=me@x&token=SECRET", "https://cam.example:8443/live"),
        ("rtsp://admin:SECRET@cam.example:554/a/1", "rtsp://cam.example:554/a/1"),
        ("rtsp://me@x.example:SECRET@cam.example/1", "rtsp://cam.example/1"),
        ("rtsp://admin:SEC/RET@cam.example/1", "rtsp://cam.example/1"),
        ("rtsp://admin:12#SECRET@cam.example/1", "rtsp://cam.example/1"),
        ("rtsp://admin:SECRET?x@cam.example/1", "rtsp://cam.example/1"),
        ("rtsp://admin:S@ECRET/x@cam.example/1", "rtsp://cam.example/1"),
        ("rtsp://admin:SECRET?x=1@cam.example/1", "rtsp://..."),
        (
            "rtsp://cam.example/user=admin&password=SECRET&channel=1",
            "rtsp://cam.example/...?channel=1",
        ),
        ("http://cam.example/live;jsessionid=SECRET", "http://cam.example/live"),
        ("http://cam.example/live?SECRET#SECRET", "http://cam.example/live"),
        ("http://[::1]:8080/live", "http://[::1]:8080/live"),
        ("https://cam.example/@gate/live", "https://cam.example/@gate/live"),
        ("rtsp://a.example/m?channel=7&subtype=0&pwd=1", "rtsp://a.example/m?channel=7&subtype=0"),
        ("rtsp://a.example/h264Preview_01_main", "rtsp://a.example/h264Preview_01_main"),
        ("rtsp://a.example/Streaming/Channels/101", "rtsp://a.example/Streaming/Channels/101"),
        ("https://a.example/20270104T120000Z.mp4", "https://a.example/20270104T120000Z.mp4"),
        ("clips/me@home?.mp4", "clips/me@home?.mp4"),
    ],
)
def test_names_hold_no_secret(url, shown):
    assert source_name(url) == shown


@pytest.mark.parametrize(
    ("form", "key"),
    [
        ("rtsp://nvr.example:7447/{}", "abcdefgh"),
        ("rtsps://nvr.example:7441/{}?enableSrtp", "5nPr7RCmueGTKMP7"),
        ("rtsp://nvr.example/{}", "qwhzkdlsmvnbxcpo"),
        ("rtmp://nvr.example/live/{}", "abcd-efgh-ijkl"),
        ("https://nvr.example/{}/index.m3u8", "0f8fad5b-d9cb-469f-a165-70867728950e"),
        ("https://nvr.example/live/{}.flv", "x7Kq2mZ9pL4w"),
    ],
)
def test_a_key_in_the_path_is_in_no_name(form, key):
    url, other = form.format(key), form.format(key[:-1] + "1")
    assert key[:6] not in source_name(url) + source_stem(url)
    assert source_name(url) != source_name(other)


def test_an_address_without_its_scheme_keeps_its_secret():
    with pytest.raises(FileNotFoundError, match=r"'cam\.example/live'"):
        locate("admin:SECRET@cam.example/live?token=SECRET")


def test_file_urls_are_local(tmp_path):
    for name in ("a b.mp4", "100%20.mp4"):
        (path := tmp_path / name).write_text("x")
        assert locate(path.as_uri()) == locate(f"file://{path}") == path
    assert local_path("file://localhost/no/such.mp4") == Path("/no/such.mp4")
    assert local_path("rtsp://cam.example/a") is local_path("/dev/video1") is local_path(0) is None


@only_on_windows
def test_drives_and_names_on_windows():
    for url in ("file:///C:/a%20b.mp4", "file://localhost/C:/a b.mp4", "file:///c%3A/a b.mp4"):
        assert local_path(url) == Path(r"C:\a b.mp4")
    assert local_path(r"C:\clips\a.mp4") == Path("C:/clips/a.mp4")
    assert source_stem("rtsp://gate:554") == "gate-554"
