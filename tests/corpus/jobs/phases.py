"""Long work that one rank of a healthy Python job does. Each goes on until the time `end`."""

import concurrent.futures
import difflib
import importlib
import itertools
import os
import random
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from scenario import PHASE, RANK, SERVER

SLOW_FILE = f"{SERVER}/slow/{PHASE}"


def until(end):
    return itertools.takewhile(lambda _: time.monotonic() < end, itertools.count())


def make_sentence():
    return [random.randrange(50) for _ in range(60)]


def edit_distance(left, right):
    row = list(range(len(right) + 1))
    for i, word in enumerate(left, 1):
        diagonal, row[0] = row[0], i
        for j, other in enumerate(right, 1):
            diagonal, row[j] = row[j], min(row[j] + 1, row[j - 1] + 1, diagonal + (word != other))
    return row[-1]


def score_transcripts(end):
    errors = []
    for _ in until(end):
        guess, truth = make_sentence(), make_sentence()
        errors.append(edit_distance(guess, truth))
    print("mean errors", sum(errors) / len(errors))


def score_summaries(end):
    total = 0.0
    for _ in until(end):
        total += difflib.SequenceMatcher(None, make_sentence(), make_sentence()).ratio()
    print("score", total)


def compile_templates(end):
    source = Path(difflib.__file__).read_text()
    for number in until(end):
        compile(source, f"template{number}", "exec")


def write_kernel():
    body = "for (int i = 0; i < n; i++) x[i] = x[i] * {0} + x[n - i];"
    kernels = (f"void k{n}(float *x, int n) {{ {body.format(n)} }}\n" for n in range(200))
    Path("kernel.c").write_text("".join(kernels))


def compile_kernels(end):
    write_kernel()
    for _ in until(end):
        subprocess.run(["cc", "-O2", "-c", "kernel.c"], check=True)


def build_extension(_):
    write_kernel()
    script = f"while ((SECONDS < {PHASE:.0f})); do cc -O2 -c kernel.c || exit; done"
    subprocess.run(["bash", "-c", script], check=True, capture_output=True)


def save_one_file(end):
    with open("checkpoint.bin", "wb", buffering=0) as file:
        for _ in until(end):
            file.write(os.urandom(32 * 1024))
            time.sleep(0.5)  # This stands for a slow disk.


def save_many_files(end):
    os.mkdir("checkpoint")
    for number in until(end):
        Path("checkpoint/part.tmp").write_bytes(os.urandom(16 * 1024))
        os.rename("checkpoint/part.tmp", f"checkpoint/part{number}")
        time.sleep(1)  # This stands for a slow disk.


def download_to_memory(_):
    with urllib.request.urlopen(SLOW_FILE) as response:
        return response.read()


def download_to_file(_):
    with urllib.request.urlopen(SLOW_FILE, timeout=600) as response, open("data", "wb") as file:
        shutil.copyfileobj(response, file)


def download_in_thread(end):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(download_to_memory, end).result()


def download_in_child(_):
    script = "import sys, urllib.request; urllib.request.urlretrieve(sys.argv[1], 'data')"
    subprocess.run([sys.executable, "-c", script, SLOW_FILE], check=True)


def rest(_):
    time.sleep(PHASE)


def import_plugins(end):
    folder = Path(f"plugins{RANK}").resolve()
    folder.mkdir()
    sys.path.append(str(folder))
    for number in until(end):
        # The sleep stands for a slow network file system.
        (folder / f"plugin{number}.py").write_text("import time\ntime.sleep(2)\n")
        importlib.invalidate_caches()
        importlib.import_module(f"plugin{number}")


def debug(_):
    breakpoint()


def work_while_starved(end):
    """Computes at the lowest priority, on a core that the runner keeps busy."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    os.nice(19)
    score_transcripts(end)
    os.sched_setaffinity(0, cores)
