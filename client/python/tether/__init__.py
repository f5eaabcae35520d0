"""The client of tether, a task supervisor for Linux. docs/python.md is its manual."""

import pkgutil

from .client import Client
from .errors import Error, ErrorCode, Stopped
from .group import Group, Target
from .guards import StallGuard
from .locks import Lock
from .member import Member
from .resources import Resource
from .spec import (
    Cleanup,
    GroupSpec,
    OnStall,
    Readiness,
    Rendezvous,
    ResourceLimit,
    Restart,
    StopScope,
    Surroundings,
    TaskSpec,
    TerminalSize,
    Tls,
    WhenStuck,
)
from .status import (
    Attempt,
    Cause,
    CauseKind,
    DaemonStatus,
    Event,
    Frame,
    GroupState,
    GroupStatus,
    LockMode,
    LockStatus,
    LogChunk,
    MemberStatus,
    OutputStream,
    ProcessStack,
    QueueStatus,
    ResourceKind,
    ResourceState,
    ResourceStatus,
    StackGroup,
    Stacks,
    Stuck,
    TaskCounts,
    TaskKind,
    TaskState,
    TaskStatus,
    ThreadStack,
)

# Stubs that a user generates from the .proto files import each other as tether.v1.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "Attempt",
    "Cause",
    "CauseKind",
    "Cleanup",
    "Client",
    "DaemonStatus",
    "Error",
    "ErrorCode",
    "Event",
    "Frame",
    "Group",
    "GroupSpec",
    "GroupState",
    "GroupStatus",
    "Lock",
    "LockMode",
    "LockStatus",
    "LogChunk",
    "Member",
    "MemberStatus",
    "OnStall",
    "OutputStream",
    "ProcessStack",
    "QueueStatus",
    "Readiness",
    "Rendezvous",
    "Resource",
    "ResourceKind",
    "ResourceLimit",
    "ResourceState",
    "ResourceStatus",
    "Restart",
    "StackGroup",
    "Stacks",
    "StallGuard",
    "StopScope",
    "Stopped",
    "Stuck",
    "Surroundings",
    "Target",
    "TaskCounts",
    "TaskKind",
    "TaskSpec",
    "TaskState",
    "TaskStatus",
    "TerminalSize",
    "ThreadStack",
    "Tls",
    "WhenStuck",
]
