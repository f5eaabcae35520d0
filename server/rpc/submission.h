// What the RPCs that make a group have in common. All throw core::Refusal.
#pragma once

#include <functional>
#include <vector>

#include "common/os/process.h"
#include "server/rpc/exchange.h"
#include "tether/v1/spec.pb.h"

namespace tether::server {

os::Process process_of(const runtime::Caller& caller);

core::Submit submission_of(const runtime::Caller& caller, const v1::GroupSpec& spec);
std::vector<core::Target> after_of(const v1::GroupSpec& spec);

// Submits `again`, which repeats `ended`, to come after the groups that now stand for those that
// `ended` came after.
void submit_again(runtime::Supervisor& supervisor, runtime::Call& call, const core::Group& ended,
                  core::Submit again, const runtime::Supervisor::OnSubmitted& done);

}  // namespace tether::server
