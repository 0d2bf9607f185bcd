"""A small RTSP camera and a web server on loopback, with logins and certificates."""

import base64
import functools
import http.server
import re
import socketserver
import ssl
import struct
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import av


def make_certificate(folder, name, addresses=None):
    """A self-signed certificate's file, with its key beside it."""
    path = folder / f"{name}.pem"
    command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-addext", f"subjectAltName={addresses}"] if addresses else []
    command += ["-keyout", path.with_suffix(".key"), "-out", path]
    subprocess.run(command, check=True, capture_output=True)
    return path


@contextmanager
def _serving(handler, certificate):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.handle_error = True, lambda *_: None
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'s' if certificate else ''}://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@contextmanager
def web_server(folder, certificate=None):
    """The address of a server of the files in `folder`."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    with _serving(functools.partial(Handler, directory=folder), certificate) as address:
        yield f"http{address}"


@contextmanager
def rtsp_camera(clip, *, certificate=None, sdp="", login=None, logins=None):
    """The address of a camera that plays a raw H.264 file to each connection, and hangs up.

    With `login`, as "user:password", it asks for that, and adds each one offered to `logins`.
    """
    with av.open(clip) as source:
        frames = [re.split(b"\0?\0\0\1", bytes(p))[1:] for p in source.demux() if p.size]
    description = (
        f"v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=x\r\nt=0 0\r\n{sdp}"
        "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track\r\n"
    )
    answers = {
        "DESCRIBE": f"Content-Length: {len(description)}\r\n\r\n{description}",
        "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
    }

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while request := b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n"), b"")):
                text = request.decode()
                method, number = text.split()[0], re.search(r"CSeq: (\d+)", text)[1]
                status, rest = "200 OK", answers.get(method, "\r\n")
                offered = re.search(r"Basic ([\w+/]+=*)$", text)
                offered = offered and base64.b64decode(offered[1]).decode()
                if login and offered and method == "DESCRIBE":
                    logins.append(offered)
                if login and offered != login and method == "DESCRIBE":
                    status, rest = "401 Unauthorized", 'WWW-Authenticate: Basic realm="x"\r\n\r\n'
                self.wfile.write(f"RTSP/1.0 {status}\r\nCSeq: {number}\r\n{rest}".encode())
                if method == "PLAY":
                    with suppress(OSError):
                        return self.play()
            return None

        def play(self):
            units = [(n, unit, unit is each[-1]) for n, each in enumerate(frames) for unit in each]
            for count, (index, unit, is_last) in enumerate(units):
                packet = struct.pack(">BBHII", 128, 96 + 128 * is_last, count, 3000 * index, 1)
                self.wfile.write(struct.pack(">cBH", b"$", 0, 12 + len(unit)) + packet + unit)
            time.sleep(0.1)

    with _serving(Handler, certificate) as address:
        yield f"rtsp{address}"
