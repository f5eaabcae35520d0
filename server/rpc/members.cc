// RPCs of members.

#include <fmt/format.h>
#include <sys/stat.h>

#include <random>

#include "common/os/process.h"
#include "common/text.h"
#include "server/convert/from_proto.h"
#include "server/convert/to_proto.h"
#include "server/rpc/handlers.h"
#include "server/rpc/submission.h"

namespace tether::server {
namespace {

using core::Refusal;

core::ProcessId stand_in(const JoinCall& call) {
  const pid_t pid = call.request.stand_in_pid();
  const std::optional<os::Process> process = os::find_process(pid);
  struct stat info {};
  if (!process || ::stat(fmt::format("/proc/{}", pid).c_str(), &info) != 0 ||
      info.st_uid != call.caller.uid) {
    throw Refusal{Refusal::Code::invalid,
                  fmt::format("stand_in_pid: the caller's user has no process {}", pid)};
  }
  return {pid, process->id.start_ticks};
}

core::Member caller_as_member(const Daemon& daemon, const JoinCall& call) {
  core::Member member{.name = call.request.name(),
                      .uid = call.caller.account.id,
                      .request_id = own_request_id(call, call.request.request_id())};
  if (member.request_id.empty()) {
    std::random_device random{"/dev/urandom"};
    member.request_id = own_request_id(call, fmt::format("{}-{}", random(), random()));
  }
  if (call.caller.is_remote) {
    if (call.request.has_inside()) {
      throw Refusal{Refusal::Code::invalid,
                    "a process on another host is in no task; join from outside"};
    }
    if (member.name.empty()) member.name = "remote";
    member.lease = daemon.supervisor.core().settings().limits.lease;
    return member;
  }
  const os::Process process = process_of(call.caller);
  member.processes = {{process.id.pid, process.id.start_ticks}};
  if (member.name.empty()) member.name = common::printable(process.name);
  if (call.request.stand_in_pid() != 0) member.processes.push_back(stand_in(call));
  return member;
}

// Serves one Join. Changes that come while the client is not reading add up to one answer.
class MemberStream : public std::enable_shared_from_this<MemberStream> {
 public:
  MemberStream(const Daemon& daemon, JoinCall& call, core::MemberId id)
      : daemon_(daemon), call_(call), id_(id) {}

  void start() {
    own_member(daemon_, call_.caller, number(id_));
    call_.keep(daemon_.supervisor.watch_member(id_, later(&MemberStream::on_change)));
    daemon_.supervisor.journal().when_tried(later(&MemberStream::send));
  }

 private:
  runtime::Action later(void (MemberStream::*step)()) {
    return call_.guard([self = shared_from_this(), step] { ((*self).*step)(); });
  }

  void on_change() {
    has_news_ = true;
    if (!std::exchange(is_busy_, true)) send();
  }

  void send() {
    is_busy_ = std::exchange(has_news_, false);
    if (!is_busy_) return;
    const core::Member* member = daemon_.supervisor.core().find(id_);
    if (member != nullptr) describe(*member);
    call_.response = state_;
    if (member == nullptr) return call_.finish();
    call_.write(later(&MemberStream::send));
  }

  void describe(const core::Member& member) {
    state_.set_member(number(id_));
    state_.set_group(number(member.group.value_or(core::GroupId{})));
    state_.set_task(member.task_name);
    state_.mutable_expired_guards()->Assign(member.expired_guards.begin(),
                                            member.expired_guards.end());
    if (member.lease) {
      to_proto(*member.lease, *state_.mutable_lease());
    } else if (member.group) {
      state_.set_tracer_pid(daemon_.supervisor.keepers().spawner_pid());
    }
    if (!member.stop) return;
    state_.clear_stop();
    to_proto(*member.stop, *state_.mutable_stop());
    to_proto(std::max(member.stop_by - runtime::now().time, core::Duration{}),
             *state_.mutable_time_left());
  }

  const Daemon& daemon_;
  JoinCall& call_;
  core::MemberId id_;
  v1::JoinResponse state_;
  bool has_news_ = true;
  bool is_busy_ = true;
};

void stream(const Daemon& daemon, JoinCall& call, core::MemberId id) {
  std::make_shared<MemberStream>(daemon, call, id)->start();
}

void open_group(const Daemon& daemon, JoinCall& call) {
  const core::Member opener = caller_as_member(daemon, call);
  core::Submit request = submission_of(call.caller, call.request.open());
  request.opener = opener;
  request.spec.request_id = opener.request_id;
  daemon.supervisor.submit(
      call, std::move(request), after_of(call.request.open()), [&, opener](core::GroupId id) {
        const core::Member* member = daemon.supervisor.core().find_member(opener.request_id);
        if (member == nullptr) {
          throw Refusal{Refusal::Code::wrong_state,
                        fmt::format("the member that opened group {} has left", number(id))};
        }
        stream(daemon, call, member->id);
      });
}

}  // namespace

const core::Member& own_member(const Daemon& daemon, const runtime::Caller& caller,
                               std::uint64_t id) {
  const core::Member* member = daemon.supervisor.core().find(core::MemberId{id});
  if (member == nullptr) throw core::no_member(core::MemberId{id});
  if (member->uid != caller.account.id) {
    throw Refusal{Refusal::Code::denied, fmt::format("member {} is another user's", id)};
  }
  return *member;
}

void serve(const Daemon& daemon, JoinCall& call) {
  const v1::JoinRequest& request = call.request;
  runtime::Supervisor& supervisor = daemon.supervisor;
  if (request.has_member()) {
    const core::MemberId id = own_member(daemon, call.caller, request.member()).id;
    supervisor.step(core::Renew{id});
    return stream(daemon, call, id);
  }
  if (const core::Member* known =
          supervisor.core().find_member(own_request_id(call, request.request_id()))) {
    return stream(daemon, call, known->id);
  }
  if (request.has_open()) return open_group(daemon, call);
  core::Join join{.member = caller_as_member(daemon, call), .attempt = request.inside().attempt()};
  if (!request.has_inside() && !request.has_outside()) {
    return stream(daemon, call, supervisor.step(std::move(join)).member);
  }
  const core::Target target = request.has_inside() ? core::Target::parse(request.inside().task())
                                                   : core::Target::parse_group(request.outside());
  if (request.has_inside() && target.task.empty()) {
    throw Refusal{Refusal::Code::invalid, "inside.task: give GROUP/TASK"};
  }
  join.task = target.task;
  supervisor.with_group(call, target, [&, join](const core::Group& group) mutable {
    if (has_ended(group.run.state)) throw core::too_late(group, "join");
    join.group = group.id();
    stream(daemon, call, daemon.supervisor.step(std::move(join)).member);
  });
}

void serve(const Daemon& daemon, LeaveCall& call) {
  if (daemon.supervisor.core().find(core::MemberId{call.request.member()}) != nullptr) {
    daemon.supervisor.step(core::Leave{own_member(daemon, call.caller, call.request.member()).id});
  }
  daemon.finish_when_stored(call);
}

void serve(const Daemon& daemon, RenewCall& call) {
  daemon.supervisor.step(
      core::Renew{own_member(daemon, call.caller, call.request.member()).id, call.request.beat()});
  call.finish();
}

void serve(const Daemon& daemon, ReportFailureCall& call) {
  core::Symptom symptom = daemon.supervisor.diagnoser().diagnose_reported(
      common::shorten(call.request.message(), 4096));
  symptom.out_of_memory = symptom.out_of_memory || call.request.out_of_memory();
  daemon.supervisor.step(
      core::ReportFailure{own_member(daemon, call.caller, call.request.member()).id,
                          {std::move(symptom), runtime::now().time}});
  daemon.finish_when_stored(call);
}

void serve(const Daemon& daemon, WatchGuardsCall& call) {
  const core::Member& member = own_member(daemon, call.caller, call.request.member());
  daemon.supervisor.member_watch().open_guards(member, call.request.fd());
  daemon.supervisor.step(
      core::WatchGuards{member.id, {call.request.fd(), from_proto(call.request.shortest())}});
  daemon.finish_when_stored(call);
}

}  // namespace tether::server
