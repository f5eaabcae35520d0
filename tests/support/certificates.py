"""Authorities and certificates, made with the commands that docs/remote.md gives."""

import subprocess
from pathlib import Path

_NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"


class Authority:
    def __init__(self, folder: Path, name: str = "authority") -> None:
        self._folder = folder
        self._name = name
        self.file = folder / f"{name}.pem"
        self._run(f"openssl req -x509 {_NEW_KEY} -days 3650", name)

    def sign(self, name: str, host: str = "127.0.0.1", expired: bool = False) -> tuple[Path, Path]:
        """The certificate and its key."""
        self._run(
            f"{'faketime -f -400d ' if expired else ''}openssl req -x509 {_NEW_KEY} -days 365"
            f" -CA {self._name}.pem -CAkey {self._name}.key"
            f" -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{host}",
            name,
        )
        return self._folder / f"{name}.pem", self._folder / f"{name}.key"

    def variables(self, name: str, expired: bool = False) -> dict[str, str]:
        """For a client of that name."""
        certificate, key = self.sign(name, "192.0.2.99", expired)
        return {
            "TETHER_TLS_AUTHORITY": str(self.file),
            "TETHER_TLS_CERTIFICATE": str(certificate),
            "TETHER_TLS_KEY": str(key),
        }

    def revoke(self, *names: str) -> Path:
        """Adds these to its revocation list, and returns the list's file."""
        (self._folder / f"{self._name}.txt").touch()
        settings = self._folder / f"{self._name}.cnf"
        settings.write_text(f"[ca]\ndefault_ca = own\n[own]\ndatabase = {self._name}.txt\n")
        command = f"openssl ca -config {settings.name} -md sha256"
        command += f" -cert {self._name}.pem -keyfile {self._name}.key"
        actions = [f"-revoke {name}.pem" for name in names]
        for action in [*actions, f"-gencrl -crldays 3650 -out {self._name}.crl"]:
            words = f"{command} {action}".split()
            subprocess.run(words, cwd=self._folder, check=True, capture_output=True)
        return self._folder / f"{self._name}.crl"

    def _run(self, command: str, name: str) -> None:
        words = f"{command} -subj /CN={name} -keyout {name}.key -out {name}.pem".split()
        subprocess.run(words, cwd=self._folder, check=True, capture_output=True)
