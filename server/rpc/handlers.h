// One handler for each RPC; proto/tether/v1/service.proto says what they do.
#pragma once

#include "server/rpc/exchange.h"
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

// items.cc
using AddItemsCall = Unary<v1::AddItemsRequest, v1::AddItemsResponse>;
void serve(const Daemon& daemon, AddItemsCall& call);
// server/restarts/
using RestartCall = Unary<v1::RestartRequest, v1::RestartResponse>;
using RestartChainCall = Unary<v1::RestartChainRequest, v1::RestartChainResponse>;
void serve(const Daemon& daemon, RestartCall& call);
void serve(const Daemon& daemon, RestartChainCall& call);

// server/revisions/handlers.cc
using ApplyCall = Unary<v1::ApplyRequest, v1::ApplyResponse>;
using ScaleCall = Unary<v1::ScaleRequest, v1::ScaleResponse>;
using WaitReadyCall = Unary<v1::WaitReadyRequest, v1::WaitReadyResponse>;
void serve(const Daemon& daemon, ApplyCall& call);
void serve(const Daemon& daemon, ScaleCall& call);
void serve(const Daemon& daemon, WaitReadyCall& call);

// queries.cc
using GetGroupCall = Unary<v1::GetGroupRequest, v1::GetGroupResponse>;
using ListGroupsCall = Unary<v1::ListGroupsRequest, v1::ListGroupsResponse>;
using WaitCall = Unary<v1::WaitRequest, v1::WaitResponse>;
void serve(const Daemon& daemon, GetGroupCall& call);
void serve(const Daemon& daemon, ListGroupsCall& call);
void serve(const Daemon& daemon, WaitCall& call);

// output/logs.cc
using ReadLogsCall = Streaming<v1::ReadLogsRequest, v1::ReadLogsResponse>;
using AcknowledgeLogsCall = Unary<v1::AcknowledgeLogsRequest, v1::AcknowledgeLogsResponse>;
void serve(const Daemon& daemon, ReadLogsCall& call);
void serve(const Daemon& daemon, AcknowledgeLogsCall& call);

// input.cc
using WriteInputCall = Unary<v1::WriteInputRequest, v1::WriteInputResponse>;
using ResizeTerminalCall = Unary<v1::ResizeTerminalRequest, v1::ResizeTerminalResponse>;
void serve(const Daemon& daemon, WriteInputCall& call);
void serve(const Daemon& daemon, ResizeTerminalCall& call);

// interactive/attach.cc
using AttachTerminalCall = Unary<v1::AttachTerminalRequest, v1::AttachTerminalResponse>;
using WriteKeysCall = Unary<v1::WriteKeysRequest, v1::WriteKeysResponse>;
void serve(const Daemon& daemon, AttachTerminalCall& call);
void serve(const Daemon& daemon, WriteKeysCall& call);

// interactive/surroundings.cc
using GetSurroundingsCall = Unary<v1::GetSurroundingsRequest, v1::GetSurroundingsResponse>;
void serve(const Daemon& daemon, GetSurroundingsCall& call);

// events.cc
using ReadEventsCall = Streaming<v1::ReadEventsRequest, v1::ReadEventsResponse>;
void serve(const Daemon& daemon, ReadEventsCall& call);

// members.cc
using JoinCall = Streaming<v1::JoinRequest, v1::JoinResponse>;
using LeaveCall = Unary<v1::LeaveRequest, v1::LeaveResponse>;
using RenewCall = Unary<v1::RenewRequest, v1::RenewResponse>;
using ReportFailureCall = Unary<v1::ReportFailureRequest, v1::ReportFailureResponse>;
using WatchGuardsCall = Unary<v1::WatchGuardsRequest, v1::WatchGuardsResponse>;
void serve(const Daemon& daemon, JoinCall& call);
void serve(const Daemon& daemon, LeaveCall& call);
void serve(const Daemon& daemon, RenewCall& call);
void serve(const Daemon& daemon, ReportFailureCall& call);
void serve(const Daemon& daemon, WatchGuardsCall& call);
// Throws core::Refusal unless there is such a member, of the caller's user.
const core::Member& own_member(const Daemon& daemon, const runtime::Caller& caller,
                               std::uint64_t id);

// resources.cc
using AddResourceCall = Unary<v1::AddResourceRequest, v1::AddResourceResponse>;
using ReleaseResourceCall = Unary<v1::ReleaseResourceRequest, v1::ReleaseResourceResponse>;
void serve(const Daemon& daemon, AddResourceCall& call);
void serve(const Daemon& daemon, ReleaseResourceCall& call);

// locks.cc
using AcquireLockCall = Unary<v1::AcquireLockRequest, v1::AcquireLockResponse>;
using ReleaseLockCall = Unary<v1::ReleaseLockRequest, v1::ReleaseLockResponse>;
using ListLocksCall = Unary<v1::ListLocksRequest, v1::ListLocksResponse>;
void serve(const Daemon& daemon, AcquireLockCall& call);
void serve(const Daemon& daemon, ReleaseLockCall& call);
void serve(const Daemon& daemon, ListLocksCall& call);

// stacks.cc
using TakeStacksCall = Unary<v1::TakeStacksRequest, v1::TakeStacksResponse>;
using GetStacksCall = Unary<v1::GetStacksRequest, v1::GetStacksResponse>;
void serve(const Daemon& daemon, TakeStacksCall& call);
void serve(const Daemon& daemon, GetStacksCall& call);
using TakeProfileCall = Unary<v1::TakeProfileRequest, v1::TakeProfileResponse>;
void serve(const Daemon& daemon, TakeProfileCall& call);
// Throws core::Refusal if it is out of bounds.
core::Duration profile_duration(const v1::TakeProfileRequest& request);

// queues.cc
using SetQueueCall = Unary<v1::SetQueueRequest, v1::SetQueueResponse>;
using ListQueuesCall = Unary<v1::ListQueuesRequest, v1::ListQueuesResponse>;
using InterruptQueueCall = Unary<v1::InterruptQueueRequest, v1::InterruptQueueResponse>;
using RemoveQueueCall = Unary<v1::RemoveQueueRequest, v1::RemoveQueueResponse>;
void serve(const Daemon& daemon, SetQueueCall& call);
void serve(const Daemon& daemon, ListQueuesCall& call);
void serve(const Daemon& daemon, InterruptQueueCall& call);
void serve(const Daemon& daemon, RemoveQueueCall& call);

// daemon.cc
using GetDaemonCall = Unary<v1::GetDaemonRequest, v1::GetDaemonResponse>;
using ShutdownCall = Unary<v1::ShutdownRequest, v1::ShutdownResponse>;
void serve(const Daemon& daemon, GetDaemonCall& call);
void serve(const Daemon& daemon, ShutdownCall& call);

}  // namespace tether::server
