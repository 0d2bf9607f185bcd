"""Cameras on loopback: small HTTP mocks, and a real RTSP server."""

import http.server
import io
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction

import av
from PIL import Image

WAIT_S = 60  # Only a failing test waits this long.


def wait_until(condition):
    deadline = time.monotonic() + WAIT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def jpeg(frame):
    data = io.BytesIO()
    Image.fromarray(frame[:, :, ::-1]).save(data, "JPEG", quality=92)
    return data.getvalue()


def mjpeg_part(frame):
    data = jpeg(frame)
    return b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (
        len(data),
        data,
    )


@contextmanager
def http_camera(script, content_type="multipart/x-mixed-replace; boundary=f"):
    """The URL of a server that sends the chunks of `script(number)` to each connection.

    It then hangs up. A script that returns None answers 503.
    """
    connections = []

    class Handler(http.server.BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_GET(self):
            connections.append(self.path)
            chunks = script(len(connections) - 1)
            with suppress(OSError):
                self.send_response(503 if chunks is None else 200)
                self.send_header("Content-Type", content_type)
                self.end_headers()
                for chunk in chunks or ():
                    self.wfile.write(chunk)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/live"
        finally:
            server.shutdown()


def endless(frames, fps=30):
    """A script that plays `frames` over and over."""
    parts = [mjpeg_part(frame) for frame in frames]

    def script(_):
        while True:
            for part in parts:
                yield part
                time.sleep(1 / fps)

    return script


def find_mediamtx():
    return os.environ.get("FASTTRACK_MEDIAMTX") or shutil.which("mediamtx")


class RtspServer:
    """mediamtx, with RTSP over TCP on loopback and every other listener off."""

    def __init__(self, folder):
        self.port, self._process = free_port(), None
        self._config = folder / "mediamtx.yml"
        self._config.write_text(
            f"logLevel: error\nrtspAddress: 127.0.0.1:{self.port}\nrtspTransports: [tcp]\n"
            "rtmp: no\nhls: no\nwebrtc: no\nsrt: no\npaths:\n  all_others:\n"
        )

    def url(self, name):
        return f"rtsp://127.0.0.1:{self.port}/{name}"

    def start(self):
        self._process = subprocess.Popen([find_mediamtx(), self._config], cwd=self._config.parent)
        wait_until(self._answers)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def _answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


def publish(clip, url, stop, *, epoch=None):
    """Play an encoded clip without B-frames to an RTSP server, in a loop, until `stop` is set.

    Frame n of the loop goes out at Unix time `epoch` + n / fps, as from a camera that runs on
    while the server is away.
    """
    epoch = time.time() if epoch is None else epoch
    with av.open(clip) as source:
        video = source.streams.video[0]
        packets = [(bytes(p), p.is_keyframe) for p in source.demux(video) if p.size]
        fps = round(float(video.average_rate))
        while not stop.is_set():
            options = {"rtsp_transport": "tcp"}
            with suppress(av.FFmpegError), av.open(url, "w", "rtsp", options) as output:
                stream = output.add_stream_from_template(video)
                number = first = int((time.time() - epoch) * fps) + 1
                while not stop.wait(max(epoch + number / fps - time.time(), 0)):
                    data, is_keyframe = packets[number % len(packets)]
                    packet = av.Packet(data)
                    packet.stream, packet.time_base = stream, Fraction(1, fps)
                    packet.pts = packet.dts = number - first
                    packet.is_keyframe = is_keyframe
                    output.mux(packet)
                    number += 1
            stop.wait(0.05)
