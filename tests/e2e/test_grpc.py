"""The daemon as any gRPC client sees it."""

import base64
import json

import grpc
import pytest

from support import gate, need_tool, sh

TRUE = {"command": [b"true"]}
MALFORMED = {
    "no tasks": ({"tasks": []}, "task"),
    "no command": ({"tasks": [{"name": "empty"}]}, "command"),
    "duplicate task name": ({"tasks": [TRUE | {"name": "twin"}] * 2}, "twin"),
    "name of a replica": (
        {"tasks": [TRUE | {"name": "w", "replicas": 2}, TRUE | {"name": "w.1"}]},
        "w.1",
    ),
    "slash in a task name": ({"tasks": [TRUE | {"name": "../up"}]}, "../up"),
    "group name of digits": ({"name": "42"}, "42"),
    "long group name": ({"name": "n" * 129}, "128"),
    "control character in a name": ({"name": "a\nb"}, "control"),
    "negative timeout": ({"timeout": {"seconds": -1}}, "timeout"),
    "negative grace": ({"tasks": [TRUE | {"grace": {"nanos": -1}}]}, "grace"),
    "unknown stop signal": ({"tasks": [TRUE | {"stop_signal": 999}]}, "signal"),
    "NUL in an argument": ({"tasks": [{"command": [b"echo", b"a\0b"]}]}, "NUL"),
    "variable without a value": ({"tasks": [TRUE | {"env": [b"LONELY"]}]}, "env"),
    "relative folder": ({"surroundings": {"cwd": b"relative"}}, "absolute"),
    "relative log folder": ({"log_dir": b"relative"}, "absolute"),
    "nice out of range": ({"surroundings": {"nice": 99}}, "nice"),
}


def test_a_malformed_submission_is_refused_and_changes_nothing(tether, api):
    refusals = {
        case: api.refusal("Submit", spec=api.spec("true", **fields))
        for case, (fields, _) in MALFORMED.items()
    }
    wrong = {
        case: (code, message)
        for case, (code, message) in refusals.items()
        if code != "INVALID_ARGUMENT" or MALFORMED[case][1] not in message
    }
    assert wrong == {}
    assert api.refusal("Submit")[0] == "INVALID_ARGUMENT"
    assert (
        api.refusal("Submit", spec=api.spec("true"), request_id="x" * 129)[0] == "INVALID_ARGUMENT"
    )
    assert tether.groups() == tether.events() == []


@pytest.mark.parametrize("group", ["77", "missing", "9" * 30])
def test_an_unknown_group_is_not_found(api, group):
    calls = {
        name: {"group": group} for name in ("GetGroup", "Pause", "Resume", "Remove", "ReadEvents")
    }
    calls |= {name: {"target": group} for name in ("Wait", "Interrupt", "ReadLogs", "WriteInput")}
    calls["Signal"] = {"target": group, "signal": 15}
    calls["AddTask"] = {"group": group, "task": TRUE}
    for method, fields in calls.items():
        code, message = api.refusal(method, **fields)
        assert (code, group in message) == ("NOT_FOUND", True), (method, message)


def test_a_refused_request_leaves_a_live_group_alone(tether, api):
    api.Submit(spec=api.spec(*sh(f"echo > started; {gate()}"), name="live"))
    tether.await_file("started")
    for expected, method, fields in [
        ("ALREADY_EXISTS", "Submit", {"spec": api.spec("true", name="live")}),
        ("ALREADY_EXISTS", "AddTask", {"group": "live", "task": TRUE | {"name": "main"}}),
        ("INVALID_ARGUMENT", "AddTask", {"group": "live"}),
        ("INVALID_ARGUMENT", "GetGroup", {}),
        ("INVALID_ARGUMENT", "GetGroup", {"group": "live", "page_token": "nonsense"}),
        ("INVALID_ARGUMENT", "ListGroups", {"page_token": "nonsense"}),
        ("INVALID_ARGUMENT", "Interrupt", {"target": "live", "grace": {"seconds": -1}}),
        ("INVALID_ARGUMENT", "Interrupt", {"target": "live", "reason": "x" * 4097}),
        ("INVALID_ARGUMENT", "Signal", {"target": "live", "signal": -1}),
        ("INVALID_ARGUMENT", "Signal", {"target": "live", "signal": 999}),
        ("NOT_FOUND", "Interrupt", {"target": "live/nobody"}),
        ("FAILED_PRECONDITION", "Remove", {"group": "live"}),
        ("FAILED_PRECONDITION", "WriteInput", {"target": "live/main", "data": b"x"}),
        ("DEADLINE_EXCEEDED", "Wait", {"target": "live", "timeout": 0.1}),
    ]:
        code, message = api.refusal(method, **fields)
        assert code == expected, (method, fields, message)
    tether.open_gate()
    tether.wait("live")
    assert [group["id"] for group in tether.groups()] == [1]
    assert tether.task_states(1) == {"main": "succeeded"}


def test_the_longest_duration_is_no_overflow(api):
    longest = {"seconds": 3650 * 24 * 3600}
    group = api.Submit(spec=api.spec("sleep", "0.1", timeout=longest)).id
    assert api.Wait(target=str(group)).group.exit_code == 0
    with pytest.raises(grpc.RpcError, match="longer than ten years"):
        api.Submit(spec=api.spec("true", timeout={"seconds": 315_576_000_000}))


def test_a_request_id_makes_a_retry_harmless(tether, api):
    spec = api.spec(*sh(f"echo ran >> runs; {gate()}"), name="once")
    assert {api.Submit(spec=spec, request_id="a").id for _ in range(3)} == {1}
    added = {api.AddTask(group="1", task=TRUE, request_id="b").task for _ in range(3)}
    tether.open_gate()
    tether.wait(1)
    assert api.Submit(spec=spec, request_id="a").id == 1
    assert set(tether.task_states(1)) == {"main", *added} == {"main", "true"}
    assert tether.await_file("runs") == "ran\n"


def test_lists_are_paged(api):
    for _ in range(5):
        api.Wait(target=str(api.Submit(spec=api.spec(tasks=[TRUE | {"replicas": 5}])).id))

    def pages(method, **fields):
        answers = [method(page_size=2, **fields)]
        while token := answers[-1].next_page_token:
            answers.append(method(page_size=2, page_token=token, **fields))
        return answers

    groups = [[group.id for group in page.groups] for page in pages(api.ListGroups)]
    assert groups == [[5, 4], [3, 2], [1]]
    tasks = [[task.index for task in page.group.tasks] for page in pages(api.GetGroup, group="1")]
    assert tasks == [[0, 1], [2, 3], [4]]
    assert not api.ListGroups(filter="FILTER_LIVE").groups


def test_logs_resume_from_a_cursor(api):
    api.Wait(target=str(api.Submit(spec=api.spec("printf", "0123456789")).id))
    answers = api.ReadLogs(target="1", resume=[{"task_index": 0, "attempt": 1, "offset": 4}])
    assert b"".join(chunk.data for answer in answers for chunk in answer.chunks) == b"456789"


def test_input_that_is_sent_twice_arrives_once(tether, api):
    api.Submit(spec=api.spec(tasks=[{"command": [b"cat"], "open_stdin": True}]))
    api.WriteInput(target="1", offset=0, data=b"abc")
    api.WriteInput(target="1", offset=0, data=b"abcdef", close=True)
    tether.wait(1)
    assert tether("logs", 1).out == "abcdef"


def test_grpcurl_needs_no_proto_files(tether, api):
    def grpcurl(*arguments, request=None):
        body = ["-d", json.dumps(request)] if request else []
        address = api.address.replace("unix:", "unix://")
        return tether.spawn(need_tool("grpcurl"), "-plaintext", *body, address, *arguments).finish()

    assert {"tether.v1.TetherService", "grpc.health.v1.Health"} <= set(grpcurl("list").out.split())
    assert "rpc Submit" in grpcurl("describe", "tether.v1.TetherService").out
    assert grpcurl("grpc.health.v1.Health/Check").json == {"status": "SERVING"}

    command = [base64.b64encode(word).decode() for word in (b"echo", b"by grpcurl")]
    request = {"spec": {"tasks": [{"command": command}]}}
    group = grpcurl("tether.v1.TetherService/Submit", request=request).json["id"]
    ended = grpcurl("tether.v1.TetherService/Wait", request={"target": group}).json
    assert ended["group"]["state"] == "GROUP_STATE_SUCCEEDED"
    assert tether("logs", group).out == "by grpcurl\n"
