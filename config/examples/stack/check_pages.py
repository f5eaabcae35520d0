"""Hands the workers some jobs, and fetches their pages from nginx. Nothing here has to retry."""

import os
import subprocess
from http.client import HTTPConnection

NUMBERS = range(1, 11)


def redis(*words: str) -> str:
    command = ["redis-cli", "-e", "-p", os.environ["REDIS_PORT"], *words]
    return subprocess.check_output(command, text=True)


redis("rpush", "jobs", *map(str, NUMBERS))
web = HTTPConnection("127.0.0.1", int(os.environ["WEB_PORT"]))
for _ in NUMBERS:
    number = int(redis("blpop", "finished", "0").split()[-1])
    web.request("GET", f"/{number}")
    page = web.getresponse().read()
    assert page == b"%d\n" % number**2, f"/{number} is {page!r}"
print(f"{len(NUMBERS)} pages are right, on ports {os.environ['REDIS_PORT']} and {web.port}")
