// One handler for each RPC; proto/tether/v1/service.proto says what they do.
#pragma once

#include "server/exchange.h"
#include "tether/v1/service.pb.h"

namespace tether::server {

// groups.cc
using SubmitCall = Unary<v1::SubmitRequest, v1::SubmitResponse>;
using AddTaskCall = Unary<v1::AddTaskRequest, v1::AddTaskResponse>;
using InterruptCall = Unary<v1::InterruptRequest, v1::InterruptResponse>;
using SignalCall = Unary<v1::SignalRequest, v1::SignalResponse>;
using PauseCall = Unary<v1::PauseRequest, v1::PauseResponse>;
using ResumeCall = Unary<v1::ResumeRequest, v1::ResumeResponse>;
using RemoveCall = Unary<v1::RemoveRequest, v1::RemoveResponse>;
void serve(const Daemon& daemon, SubmitCall& call);
void serve(const Daemon& daemon, AddTaskCall& call);
void serve(const Daemon& daemon, InterruptCall& call);
void serve(const Daemon& daemon, SignalCall& call);
void serve(const Daemon& daemon, PauseCall& call);
void serve(const Daemon& daemon, ResumeCall& call);
void serve(const Daemon& daemon, RemoveCall& call);

// queries.cc
using GetGroupCall = Unary<v1::GetGroupRequest, v1::GetGroupResponse>;
using ListGroupsCall = Unary<v1::ListGroupsRequest, v1::ListGroupsResponse>;
using WaitCall = Unary<v1::WaitRequest, v1::WaitResponse>;
void serve(const Daemon& daemon, GetGroupCall& call);
void serve(const Daemon& daemon, ListGroupsCall& call);
void serve(const Daemon& daemon, WaitCall& call);

// logs.cc
using ReadLogsCall = Streaming<v1::ReadLogsRequest, v1::ReadLogsResponse>;
using AcknowledgeLogsCall = Unary<v1::AcknowledgeLogsRequest, v1::AcknowledgeLogsResponse>;
void serve(const Daemon& daemon, ReadLogsCall& call);
void serve(const Daemon& daemon, AcknowledgeLogsCall& call);

// input.cc
using WriteInputCall = Unary<v1::WriteInputRequest, v1::WriteInputResponse>;
using ResizeTerminalCall = Unary<v1::ResizeTerminalRequest, v1::ResizeTerminalResponse>;
void serve(const Daemon& daemon, WriteInputCall& call);
void serve(const Daemon& daemon, ResizeTerminalCall& call);

// events.cc
using ReadEventsCall = Streaming<v1::ReadEventsRequest, v1::ReadEventsResponse>;
void serve(const Daemon& daemon, ReadEventsCall& call);

// daemon.cc
using GetDaemonCall = Unary<v1::GetDaemonRequest, v1::GetDaemonResponse>;
using ShutdownCall = Unary<v1::ShutdownRequest, v1::ShutdownResponse>;
void serve(const Daemon& daemon, GetDaemonCall& call);
void serve(const Daemon& daemon, ShutdownCall& call);

}  // namespace tether::server
