#include "server/rpc/submission.h"

#include <fmt/format.h>
#include "daemon/core/rules/resubmission.h"
#include "daemon/core/rules/validate.h"
#include "server/convert/from_proto.h"

namespace tether::server {

os::Process process_of(const runtime::Caller& caller) {
  std::optional<os::Process> process = os::find_process_even_if_hidden(caller.pid);
  if (!process) {
    throw core::Refusal{core::Refusal::Code::wrong_state,
                        "the daemon cannot watch the calling process, which may be in another pid "
                        "namespace; use `tether run --private`, or `tether submit`"};
  }
  return std::move(*process);
}

std::string own_request_id(const runtime::Call& call, const std::string& request_id) {
  core::validate_text("request_id", request_id, core::kLongestName);
  return request_id.empty() ? "" : fmt::format("{}:{}", call.caller.account.id, request_id);
}

core::Submit submission_of(const runtime::Caller& caller, const v1::GroupSpec& spec) {
  core::Submit submit{.spec = from_proto(spec)};
  submit.spec.account = caller.account;
  submit.start_at = from_proto_if(spec.has_start_at(), spec.start_at());
  submit.delay = from_proto_if(spec.has_delay(), spec.delay());
  for (const v1::TaskSpec& task : spec.tasks()) submit.tasks.push_back(from_proto(task));
  return submit;
}

std::vector<core::Target> after_of(const v1::GroupSpec& spec) {
  constexpr int kMost = 1000;
  if (spec.after_size() > kMost) {
    throw core::Refusal{core::Refusal::Code::over_limit,
                        "after: a group may come after at most 1000 others"};
  }
  std::vector<core::Target> groups;
  for (const std::string& group : spec.after()) groups.push_back(core::Target::parse_group(group));
  return groups;
}

void attach_to_caller(const runtime::Caller& caller, core::Submit& submit) {
  if (caller.is_remote) {
    submit.owner = core::kRemoteOwner;
  } else {
    const os::ProcessId process = process_of(caller).id;
    submit.owner = {process.pid, process.start_ticks};
  }
}

std::string warning_for(const runtime::Supervisor& supervisor, const core::Submit& submit) {
  return core::new_queue_warning(supervisor.core().queues(), submit.spec.queue);
}

core::Submit resubmission_for(const runtime::Caller& caller, const core::Group& ended,
                              const std::string& task, bool failed_only) {
  core::Submit again = core::resubmission(ended, task, failed_only);
  // Its owner's groups may have changed since.
  if (caller.account.id == ended.run.account) again.spec.account = caller.account;
  return again;
}

std::vector<core::Target> find_predecessors(store::Reader& reader, const core::GroupRun& ended,
                                            const std::vector<core::Predecessor>& wanted) {
  std::vector<core::Target> after;
  for (const core::Predecessor& other : wanted) {
    const auto id =
        other.name.empty() ? other.id : reader.find({.name = other.name, .account = ended.account});
    const auto newest = id ? reader.load(*id) : std::nullopt;
    core::check_predecessor(ended, other, newest ? &newest->run : nullptr);
    if (newest) after.push_back({.id = newest->run.id});
  }
  return after;
}

void submit_again(runtime::Supervisor& supervisor, runtime::Call& call, const core::Group& ended,
                  core::Submit again, const runtime::Supervisor::OnSubmitted& done) {
  supervisor.store().use(
      call,
      [run = ended.run, wanted = core::predecessors_of(ended.spec, ended.run)](
          store::Store& store) { return find_predecessors(store, run, wanted); },
      [&supervisor, &call, again = std::move(again), done](std::vector<core::Target> after) {
        supervisor.submit(call, again, std::move(after), done);
      });
}

}  // namespace tether::server
