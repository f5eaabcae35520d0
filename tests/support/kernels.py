"""Makes this kernel behave as an older or stranger one, for a command and all that it starts.

The tests' own process is not affected, so it still holds processes by pidfd.
"""

import errno
import os
import socket

import seccomp

SO_PEERGROUPS = 59
FIRST_NEW_CALL = 424  # The first that Linux 5.1 added.
LAST_NEW_CALL = 511
CLONE3 = 435

# Each kind of kernel that `pytest --kernel` knows, and what it does.
KINDS = {
    "old": "system calls from 424 on fail with ENOSYS, as on Linux 4.18",
    "sandboxed": "they fail with EPERM, as under an old seccomp profile",
    "no-peer-groups": "there is no SO_PEERGROUPS, as before Linux 4.13",
}


def failing(error: int, *calls: str | int) -> seccomp.SyscallFilter:
    """A filter under which these system calls fail."""
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    # Root needs no "no new privileges", and some tests run set-user-ID programs.
    rules.set_attr(seccomp.Attr.CTL_NNP, os.geteuid() != 0)
    for call in calls:
        rules.add_rule(seccomp.ERRNO(error), call)
    return rules


def kernel(kind: str) -> seccomp.SyscallFilter:
    new_calls = set(range(FIRST_NEW_CALL, LAST_NEW_CALL + 1))
    if kind == "old":
        return failing(errno.ENOSYS, *new_calls)
    if kind == "sandboxed":
        # With EPERM for clone3, glibc 2.34 and later can start no thread in any program.
        rules = failing(errno.EPERM, *new_calls - {CLONE3})
        rules.add_rule(seccomp.ERRNO(errno.ENOSYS), CLONE3)
        return rules
    assert kind == "no-peer-groups", kind
    rules = failing(errno.ENOPROTOOPT)
    option = (
        seccomp.Arg(1, seccomp.EQ, socket.SOL_SOCKET),
        seccomp.Arg(2, seccomp.EQ, SO_PEERGROUPS),
    )
    rules.add_rule(seccomp.ERRNO(errno.ENOPROTOOPT), "getsockopt", *option)
    return rules
