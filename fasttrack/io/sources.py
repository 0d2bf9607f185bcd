"""What a user's name for a source stands for, and how to show it without its secrets."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

Source = str | int | os.PathLike[str]

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_FILE_URL = re.compile(r"file://(localhost(?=/))?", re.IGNORECASE)
_DRIVE = re.compile(r"/?([A-Za-z])(?::|%3A)(?=[/\\])", re.IGNORECASE)
_NOT_IN_WINDOWS_NAMES = re.compile(r'[<>:"|?*\\]')
_FIRST_PARAMETER = re.compile(r"[?;][\w.%-]+=")
# Some recorders take the login in the path, as in /user=admin&password=1234&channel=1.
_SECRET_SEGMENT = re.compile(r"[^/]*(user|pass|pwd|token|key|auth|sig|secret)\w*=.*", re.IGNORECASE)
# Parameters that choose among a recorder's cameras. Any other may be a secret.
_SELECTOR = re.compile(
    r"(?<=[?&;_/])(ch|chn|chid|channel|channelno|cam|camera|cameraid|monitor|subtype|stream|src"
    r"|profile|id(?==\d{1,3}\b))"
    r"=([a-z0-9][\w-]{0,31}?)(?=[&;/.?#]|_\w+=|$)",
    re.IGNORECASE | re.ASCII,
)
# UniFi Protect serves each camera under a key, and RTMP addresses end in one.
_KEYED_PORTS, _KEYED_SCHEMES = (7441, 7447), ("rtmp", "rtmps")
# Keys are longer than words, or else they change between letters and digits more often.
MIN_KEY_LENGTH, MIN_MIXED_KEY_LENGTH, MIN_WORD_LENGTH = 16, 10, 3
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_GROUPED_KEY = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class RefusedLoginError(PermissionError):
    """A camera or server does not accept the address's user name and password."""


def locate(source: Source) -> Path | int | str:
    """Tell what `source` is: an existing `Path`, a camera number or a URL.

    Raises:
        FileNotFoundError: It names a file that does not exist.
        ValueError: The file is empty.
    """
    path = local_path(source)
    if path is None:
        number = _camera_number(source)
        return str(source) if number is None else number
    if source == "" or not path.exists():
        # It may be a camera's address that lacks its scheme.
        shown = re.sub(r"[^/]*:[^/]*@|\?\w+=.*", "", str(source))
        raise FileNotFoundError(f"no such video, image or folder: {shown!r}")
    if path.is_file() and path.stat().st_size == 0:
        raise ValueError(f"{path} is empty")
    return path


def local_path(source: Source) -> Path | None:
    """The file, folder or pipe that `source` names, which need not exist.

    Returns:
        None for a camera, and for any URL but ``file://``.

    Examples:
        >>> local_path("file:///clips/a%20b.mp4").as_posix(), local_path("rtsp://cam.example/live")
        ('/clips/a b.mp4', None)
    """
    if isinstance(source, int) or _camera_number(source) is not None:
        return None
    if not isinstance(source, str) or not _URL.match(source):
        return Path(source)
    if not (prefix := _FILE_URL.match(source)):
        return None
    text = source[prefix.end() :]
    if sys.platform == "win32":
        if drive := _DRIVE.match(text):
            text = f"{drive[1]}:{text[drive.end() :]}"
        elif not text.startswith("/"):  # A share: file://server/share/clip.mp4.
            text = f"//{text}"
    literal = Path(text)  # FFmpeg's own file URLs are not percent-encoded.
    return literal if literal.exists() else Path(unquote(str(literal)))


def source_name(source: Source) -> str:
    """`source` as messages and result files show it: a URL loses whatever may be secret.

    That is its login, the parameters that do not choose a camera, and a key in its path, for
    which a short digest stands.

    Examples:
        >>> source_name("https://me:pw@cam.example/live?user=me@x.example&token=abc")
        'https://cam.example/live'
        >>> source_name("rtsp://nvr.example/cam/realmonitor?channel=2&authbasic=bWU6cHc=")
        'rtsp://nvr.example/cam/realmonitor?channel=2'
    """
    if isinstance(source, int):
        return f"camera {source}"
    text = os.fspath(source)
    if not (prefix := _URL.match(text)) or _FILE_URL.match(text):
        return text
    rest = _FIRST_PARAMETER.split(text[prefix.end() :])[0]
    if ":" in re.split("[/?#]", rest)[0]:  # A password may hold an unescaped /, ? or #.
        rest = rest.rpartition("@")[2]
    try:
        url = urlsplit(prefix[0] + rest)
        port = url.port  # Raises if what stands there is part of a password.
    except ValueError:
        return f"{prefix[0]}..."
    *folders, last = parts = _SECRET_SEGMENT.sub("...", url.path).split("/")
    is_keyed = port in _KEYED_PORTS or (url.scheme in _KEYED_SCHEMES and len(folders) > 1)
    shown = [_digest(part) if _is_key(part) else part for part in parts]
    shown[-1] = _digest(last) if is_keyed and last else shown[-1]
    host = url.netloc.rpartition("@")[2]
    selectors = _SELECTOR.findall(text.rpartition(f"{url.netloc}{'/'.join(folders)}")[2])
    query = "&".join(f"{name}={value}" for name, value in selectors if not _is_key(value))
    is_in_path = query and query in last
    return prefix[0] + host + "/".join(shown) + ("" if is_in_path or not query else f"?{query}")


def source_stem(source: Source) -> str:
    """What stands for `source` in the names of files. It holds no secret.

    Examples:
        >>> source_stem("clips/gate.mp4"), source_stem("rtsp://nvr.example/live?channel=2")
        ('gate', 'live-channel-2')
    """
    if (path := local_path(source)) is not None:
        return path.stem
    address, _, query = source_name(source).partition("?")
    stem = PurePosixPath(address).stem
    if sys.platform == "win32":  # After a colon, a port would name a hidden stream of the file.
        stem = _NOT_IN_WINDOWS_NAMES.sub("-", stem)
    return as_file_name(f"{stem}-{query}") if query or not stem.strip(".") else stem


def as_file_name(text: str) -> str:
    """`text` with a dash for each run of punctuation."""
    return re.sub(r"[^\w.]+|\.\.+", "-", text).strip("-.")


def _is_key(part: str) -> bool:
    """Whether a part of a path looks random. A file's name may be long without being so."""
    for run in re.findall(rf"[A-Za-z0-9]{{{MIN_MIXED_KEY_LENGTH},}}", part):
        is_mixed = len(run) < MIN_WORD_LENGTH * len(_WORD.findall(run))
        if is_mixed or (len(run) >= MIN_KEY_LENGTH and "." not in part):
            return True
    return bool(_GROUPED_KEY.search(part))


def _digest(key: str) -> str:
    """Enough to tell cameras apart, and too little to find the key by."""
    suffix = re.search(r"\.\w{2,5}$|$", key)
    return f"key-{hashlib.sha256(key.encode()).hexdigest()[:6]}{suffix[0] if suffix else ''}"


def _camera_number(source: Source) -> int | None:
    if isinstance(source, int):
        return source
    if device := re.fullmatch(r"/dev/video([0-9]+)", os.fspath(source)):
        return int(device[1])
    is_number = isinstance(source, str) and source.isdecimal() and not Path(source).exists()
    return int(str(source)) if is_number else None
