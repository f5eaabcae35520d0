"""Notes each signal in the file `heard.RANK`, and exits at SIGRTMAX."""

import os
import signal
from pathlib import Path

rank = os.environ.get("RANK", "0")
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGTERM})
Path(f"listener.{rank}").write_text(f"{os.getpid()}\n")
while (number := signal.sigwait(signal.valid_signals() - {signal.SIGTERM})) != signal.SIGRTMAX:
    with open(f"heard.{rank}", "a") as heard:
        print(int(number), file=heard)
