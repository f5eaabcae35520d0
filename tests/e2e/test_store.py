"""A store that the daemon cannot use is reported and left as it is."""

import contextlib
import sqlite3

import pytest


def make_newer(file):
    with contextlib.closing(sqlite3.connect(file)) as store:
        assert store.execute("PRAGMA user_version").fetchone()[0] >= 1
        store.execute("PRAGMA user_version = 9999")


def overwrite_header(file):
    file.write_bytes(b"not a database\n" * 8 + file.read_bytes()[120:])


def overwrite_pages(file):
    content = file.read_bytes()
    file.write_bytes(content[:4096] + b"\xa5" * (len(content) - 4096))


def truncate(file):
    file.write_bytes(file.read_bytes()[:6000])


@pytest.mark.parametrize(
    ("harm", "word"),
    [
        (make_newer, "newer"),
        (overwrite_header, "damaged"),
        (overwrite_pages, "damaged"),
        (truncate, "damaged"),
    ],
)
def test_an_unusable_store_is_reported_and_left_untouched(tether, harm, word):
    tether("run", "--", "echo", "precious")
    tether("daemon", "stop")
    file = tether.home / "state.db"
    sound = file.read_bytes()
    harm(file)
    harmed = file.read_bytes()

    for message in (
        tether.shell("tetherd", code=1).err,
        tether("submit", "--", "true", code=1).err,
    ):
        assert word in message
        assert str(file) in message
    assert file.read_bytes() == harmed

    file.write_bytes(sound)
    assert tether("logs", 1).out == "precious\n"
