"""A gRPC client that is generated from proto/ and shares no code with tether's own."""

import functools
import importlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf import symbol_database

from .needs import ROOT
from .sandbox import Tether
from .waiting import PATIENCE


@functools.cache
def generated() -> tuple[Any, Any]:
    """The modules of the service's messages and of its stub."""
    plugin = f"--plugin=protoc-gen-grpc={shutil.which('grpc_python_plugin')}"
    protos = sorted((ROOT / "proto").rglob("*.proto"))
    with tempfile.TemporaryDirectory() as out:
        flags = [f"-I{ROOT / 'proto'}", f"--python_out={out}", f"--grpc_out={out}", plugin]
        subprocess.run(["protoc", *flags, *protos], check=True)
        sys.path.insert(0, out)
        messages = importlib.import_module("tether.v1.service_pb2")
        stubs = importlib.import_module("tether.v1.service_pb2_grpc")
        sys.path.remove(out)
    return messages, stubs


def rpc_names() -> set[str]:
    return set(generated()[0].DESCRIPTOR.services_by_name["TetherService"].methods_by_name)


class Api:
    """Each RPC is a method that takes the request's fields: `api.GetGroup(group="7")`."""

    def __init__(self, tether: Tether, address: str = "") -> None:
        self._tether = tether
        self.address = address or tether("daemon", "status", "--json").json["address"]
        options = [("grpc.initial_reconnect_backoff_ms", 20), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(self.address, options)
        self._stub = generated()[1].TetherServiceStub(self.channel)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        request = symbol_database.Default().GetSymbol(f"tether.v1.{method}Request")

        def call(timeout: float = PATIENCE, **fields: Any) -> Any:
            rpc = getattr(self._stub, method)
            return rpc(request(**fields), timeout=timeout, wait_for_ready=True)

        return call

    def spec(self, *command: str, **fields: Any) -> dict[str, Any]:
        """A GroupSpec in the test's surroundings: one task that runs `command`, and `fields`."""
        environment = [f"{name}={value}".encode() for name, value in self._tether.env.items()]
        return {
            "tasks": [{"command": [word.encode() for word in command]}],
            "surroundings": {"environment": environment, "cwd": bytes(self._tether.folder)},
        } | fields

    def refusal(self, method: str, **fields: Any) -> tuple[str, str]:
        """The status code's name and the message, of a call that must fail."""
        try:
            answer = getattr(self, method)(**fields)
            if isinstance(answer, grpc.Call):
                answer = list(answer)
        except grpc.RpcError as error:
            return error.code().name, error.details()
        raise AssertionError(f"{method} was not refused: {answer}")
