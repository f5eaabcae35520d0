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

void submit_again(runtime::Supervisor& supervisor, runtime::Call& call, const core::Group& ended,
                  core::Submit again, const runtime::Supervisor::OnSubmitted& done) {
  using Runs = std::vector<std::optional<core::GroupRun>>;
  const std::vector<core::Predecessor> wanted = core::predecessors_of(ended);
  const auto look_up = [wanted, account = ended.run.account](store::Store& store) {
    Runs newest;
    for (const core::Predecessor& other : wanted) {
      const auto id =
          other.name.empty() ? other.id : store.find({.name = other.name, .account = account});
      const auto stored = id ? store.load(*id) : std::nullopt;
      newest.push_back(stored ? std::optional{stored->run} : std::nullopt);
    }
    return newest;
  };
  supervisor.store().use(call, look_up,
                         [&supervisor, &call, wanted, run = ended.run, again = std::move(again),
                          done](const Runs& newest) {
                           std::vector<core::Target> after;
                           for (std::size_t i = 0; i < wanted.size(); ++i) {
                             core::check_predecessor(run, wanted[i],
                                                     newest[i] ? &*newest[i] : nullptr);
                             if (newest[i]) after.push_back({.id = newest[i]->id});
                           }
                           supervisor.submit(call, again, std::move(after), done);
                         });
}

}  // namespace tether::server
