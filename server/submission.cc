#include "server/submission.h"

#include "server/from_proto.h"

namespace tether::server {

os::Process caller_of(const os::Credentials& peer) {
  std::optional<os::Process> caller = os::find_process(peer.pid);
  if (!caller) {
    throw core::Refusal{core::Refusal::Code::wrong_state,
                        "the daemon cannot watch the calling process, which may be in another pid "
                        "namespace; use `tether run --private`, or `tether submit`"};
  }
  return std::move(*caller);
}

core::Submit submission_of(const v1::GroupSpec& spec) {
  core::Submit submit{.spec = from_proto(spec)};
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

}  // namespace tether::server
