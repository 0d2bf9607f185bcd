"""Verifying a server's certificate, which PyAV's wheels either leave out or cannot do."""

from __future__ import annotations

import os
import re
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import certifi

TRUST_VARIABLE = "FASTTRACK_TRUST"
_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443}
_PEM = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


def authorities_file() -> str:
    """The certificate authorities of `SSL_CERT_FILE`, of the system, or else of Mozilla."""
    stated = os.environ.get("SSL_CERT_FILE")
    return stated or ssl.get_default_verify_paths().cafile or certifi.where()


def tls_options(url: str, timeout: float) -> dict[str, str]:
    """FFmpeg's options for `url`, which also hold if a plain address redirects to a secure one."""
    options = {"tls_verify": "1", "ca_file": authorities_file()}
    if (path := os.environ.get(TRUST_VARIABLE)) and urlsplit(url).scheme in _PORTS:
        trusted = _read_certificates(path)
        context = ssl.create_default_context(cadata=b"".join(trusted))
        context.check_hostname = False
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        with suppress(OSError, ValueError), _connect(url, context, timeout) as connection:
            options["ca_file"] = path
            # A camera's own certificate seldom names its address, and need not, as it is known.
            if connection.getpeercert(binary_form=True) in trusted:
                options["verifyhost"] = _first_name(connection.getpeercert() or {})
    return options


def certificate_fault(url: str, options: dict[str, str], timeout: float) -> str | None:
    """Why the server's certificate is refused, if it is. FFmpeg only says "Input/output error"."""
    if urlsplit(url).scheme not in _PORTS:
        return None
    try:
        context = ssl.create_default_context(cafile=options["ca_file"])
    except OSError as error:
        return f"cannot read the certificates in {options['ca_file']}: {error.strerror}"
    try:
        _connect(url, context, timeout).close()
    except ssl.SSLCertVerificationError as error:
        return (
            f"its certificate is not trusted ({error.verify_message.rstrip('.')}); to trust a"
            f" camera's own, save it in a file and name that in {TRUST_VARIABLE}"
        )
    except (OSError, ValueError):
        pass
    return None


def _read_certificates(path: str) -> list[bytes]:
    try:
        found = _PEM.findall(Path(path).read_text("latin-1"))
    except OSError as error:
        raise OSError(f"cannot read {TRUST_VARIABLE}={path}: {error.strerror}") from None
    if not found:
        raise ValueError(f"{TRUST_VARIABLE}={path} holds no certificate in PEM format")
    return list(map(ssl.PEM_cert_to_DER_cert, found))


def _connect(url: str, context: ssl.SSLContext, timeout: float) -> ssl.SSLSocket:
    parts = urlsplit(url)
    address = (parts.hostname, parts.port or _PORTS[parts.scheme])
    with socket.create_connection(address, timeout) as plain:
        return context.wrap_socket(plain, server_hostname=parts.hostname)


def _first_name(certificate: dict[str, Any]) -> str:
    names = [*certificate.get("subjectAltName", ())]
    names += [field for fields in certificate.get("subject", ()) for field in fields]
    return next((name for kind, name in names if kind in ("DNS", "IP Address", "commonName")), "")
