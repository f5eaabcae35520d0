"""Runs torchrun once for each line of JSON on stdin, and answers each with its exit code.

PyTorch takes seconds to import, so this does that once and forks.
"""

import json
import os
import sys
import traceback

from torch.distributed.run import main


def become_torchrun(request):
    os.chdir(request["folder"])
    os.environ.update(request["variables"])
    for number, name in [(1, "stdout"), (2, "stderr")]:
        os.dup2(os.open(f"../{name}", os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    try:
        main(request["arguments"])
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    sys.stdout.flush()
    os._exit(0)


for line in sys.stdin:
    children = []
    for node in json.loads(line):
        children.append(os.fork() or become_torchrun(node))
    codes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
    print("ended", codes, flush=True)
