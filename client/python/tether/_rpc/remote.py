"""A daemon on another host, which is reached over mutual TLS."""

import os
import re
from pathlib import Path

from ..errors import Error, ErrorCode
from ..spec import Tls


class Remote:
    def __init__(self, address: str, files: Tls) -> None:
        self.address = address
        self.authority = self._read(files.authority, "TETHER_TLS_AUTHORITY")
        self.certificate = self._read(files.certificate, "TETHER_TLS_CERTIFICATE")
        self.key = self._read(files.key, "TETHER_TLS_KEY")

    @staticmethod
    def is_address(address: str) -> bool:
        return re.fullmatch(r"(?!unix:).+:\d+", address) is not None

    def unreachable(self, details: str) -> Error:
        return Error(
            ErrorCode.UNAVAILABLE,
            f"cannot reach the daemon at {self.address}: {details.rpartition(': ')[2]}; if it "
            "runs, both certificates must be in date and from the authority that the other side "
            "trusts, and the daemon's must name this host",
        )

    def _read(self, given: str | os.PathLike[str], variable: str) -> bytes:
        path = given or os.environ.get(variable)
        problem = f"cannot use the address {self.address!r}: TCP needs mutual TLS, and {variable}"
        if not path:
            raise Error(ErrorCode.INVALID_ARGUMENT, f"{problem} is not set")
        try:
            if b"-----BEGIN " in (text := Path(path).read_bytes()):
                return text
            reason = "it is not in PEM form"
        except OSError as error:
            reason = error.strerror
        raise Error(ErrorCode.INVALID_ARGUMENT, f"{variable}: cannot read {path}: {reason}")
