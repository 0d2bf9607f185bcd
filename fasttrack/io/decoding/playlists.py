"""Fetching the parts of HLS and DASH streams, to which FFmpeg does not pass its TLS options."""

from __future__ import annotations

import errno
from collections.abc import Mapping
from io import BytesIO

import av
import requests

_REFUSED_STATUSES = (401, 403)


class PartFetcher:
    """PyAV's `io_open`: gives each playlist and segment, from a server that is trusted.

    Args:
        tls: FFmpeg's options, from `tls_options`.

    Attributes:
        url: The stream's address after any redirection, to which its parts are relative.
    """

    def __init__(self, url: str, tls: Mapping[str, str], timeout: float) -> None:
        self._session, self._ca_file, self._timeout = requests.Session(), tls["ca_file"], timeout
        if "verifyhost" in tls:  # The certificate itself is known, whatever it names.
            adapter = requests.adapters.HTTPAdapter()
            adapter.init_poolmanager(1, 1, assert_hostname=False)
            self._session.mount("https://", adapter)
        response = self._get(url, {})
        self.url = response.url
        self._fetched = {self.url: response.content}

    def __call__(self, url: str, flags: int, options: Mapping[str, str]) -> BytesIO:
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}"
        return BytesIO(self._fetched.pop(url, b"") or self._get(url, headers).content)

    def _get(self, url: str, headers: dict[str, str]) -> requests.Response:
        """Errors are FFmpeg's, as for any other stream, and do not hold the address."""
        try:
            response = self._session.get(
                url, headers=headers, verify=self._ca_file, timeout=self._timeout
            )
        except OSError as error:
            raise av.FFmpegError(errno.EIO, type(error).__name__) from None
        if not response.ok:
            is_refused = response.status_code in _REFUSED_STATUSES
            kind = av.HTTPUnauthorizedError if is_refused else av.FFmpegError
            raise kind(errno.EPROTO, f"Server returned {response.status_code} {response.reason}")
        return response
