#!/bin/bash
# Makes programs fail under the real runtimes, and keeps their stderr in samples/. It needs python3,
# g++, rustc, go, java and node. The torch-* samples are from tests/e2e/programs/ranks.py.
set -u
samples=$(realpath "$(dirname "$0")/samples")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work" || exit
ulimit -c 0
export PYTHONFAULTHANDLER=1

# keep NAME COMMAND...
keep() { "${@:2}" 2>&1 >/dev/null | sed "s|$work|/app|g" >"$samples/$1.txt"; }
python() { cat >job.py && keep "python-$1" env --default-signal /usr/bin/python3 job.py; }

python plain <<'END'
def step():
    raise ValueError("loss is NaN\nat step 3")
step()
END
python warning-after <<'END'
import atexit, warnings
class Leak:
    def __del__(self):
        raise BrokenPipeError(32, "Broken pipe")
leak = Leak()
atexit.register(warnings.warn, "the group was not destroyed")
{}["shard"]
END
python wrapped-victim <<'END'
import socket
ours, theirs = socket.socketpair()
theirs.close()
try:
    ours.send(b"x")
except OSError as error:
    raise RuntimeError("step 3 failed") from error
END
python victim-in-finally <<'END'
import socket
ours, theirs = socket.socketpair()
theirs.close()
try:
    1 / 0
finally:
    ours.send(b"goodbye")
END
python victim-after-miss <<'END'
import socket
ours, theirs = socket.socketpair()
theirs.close()
try:
    {}["cached"]
except KeyError:
    ours.send(b"fetch")
END
python interrupted-in-finally <<'END'
import signal
try:
    raise ValueError("loss is NaN")
finally:
    signal.raise_signal(signal.SIGINT)
END
python interrupted <<<'import signal; signal.raise_signal(signal.SIGINT)'
python segfault <<'END'
import ctypes
def load():
    ctypes.string_at(0)
load()
END
python thread-after <<'END'
import threading
def feed():
    threading.main_thread().join()
    raise ConnectionResetError(104, "Connection reset by peer")
threading.Thread(target=feed).start()
assert False, "bad shape"
END
python group <<<'raise ExceptionGroup("2 failed", [ValueError("first"), KeyError("second")])'
python syntax <<<'print("a"'
python memory <<<'bytearray(2**60)'
python refused <<<'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); socket.create_connection(s.getsockname())'
python timeout <<<'import socket; a, b = socket.socketpair(); a.settimeout(0.01); a.recv(1)'
python pipe-end <<<'import multiprocessing as m; a, b = m.Pipe(); b.close(); a.recv()'
python empty-pickle <<<'import pickle; pickle.loads(b"")'

cat >job.cc <<'END'
#include <cassert>
#include <stdexcept>
int main(int, char** argv) {
  if (*argv[1] == 't') throw std::runtime_error("no such shard");
  assert(*argv[1] != 'a');
  return *new char[1UL << 60];
}
END
g++ job.cc -o cpp && for how in throw assert memory; do keep "cpp-$how" ./cpp $how; done

cat >job.rs <<'END'
use std::io::Read;
fn main() {
    match std::env::args().nth(1).unwrap().as_str() {
        "panic" => panic!("no such shard"),
        "thread" => std::thread::spawn(|| panic!("no such shard")).join().unwrap(),
        "memory" => drop(std::hint::black_box(vec![1u8; 1 << 60])),
        _ => std::io::empty().read_exact(&mut [0; 4]).unwrap(),
    }
}
END
rustc job.rs -o rust && for how in panic thread memory eof; do keep "rust-$how" ./rust $how; done

cat >job.go <<'END'
package main
import ("log"; "net"; "os")
func main() {
	switch os.Args[1] {
	case "panic":
		var shards map[int]int
		shards[1] = 1
	case "deadlock":
		select {}
	default:
		ours, theirs := net.Pipe()
		theirs.Close()
		_, err := ours.Read(make([]byte, 1))
		log.Fatalf("read from the ring: %v", err)
	}
}
END
CGO_ENABLED=0 go build -o golang job.go && for how in panic deadlock eof; do keep "go-$how" ./golang $how; done

cat >Job.java <<'END'
public class Job {
  public static void main(String[] how) throws Exception {
    if (how[0].equals("throw")) throw new IllegalStateException("no such shard");
    if (how[0].equals("memory")) System.out.println(new long[1 << 30].length);
    try {
      new java.io.DataInputStream(java.io.InputStream.nullInputStream()).readInt();
    } catch (java.io.IOException error) {
      throw new RuntimeException("step 3 failed", error);
    }
  }
}
END
javac Job.java && for how in throw memory eof; do keep "java-$how" java -Xmx32m Job $how; done

echo 'function load() { return null.shard }; load()' >job.js && keep node-throw node job.js
echo 'const net = require("net"); const server = net.createServer().listen(0, "127.0.0.1", () => {
  const port = server.address().port; server.close(() => net.connect(port, "127.0.0.1")) })' >job.js
keep node-refused node job.js
