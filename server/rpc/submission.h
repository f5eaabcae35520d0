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

// Ties the new group to the caller's process, or for a remote caller to its calls.
void attach_to_caller(const runtime::Caller& caller, core::Submit& submit);

// To be called before the submission. As SubmitResponse.warning.
std::string warning_for(const runtime::Supervisor& supervisor, const core::Submit& submit);

// core::resubmission, as this caller asks for it.
core::Submit resubmission_for(const runtime::Caller& caller, const core::Group& ended,
                              const std::string& task, bool failed_only);

// The groups that now stand for `wanted`, which `ended` came after. Refuses if a group that comes
// after them could never start.
std::vector<core::Target> find_predecessors(store::Reader& reader, const core::GroupRun& ended,
                                            const std::vector<core::Predecessor>& wanted);

// Submits `again`, which repeats `ended`, to come after the groups that now stand for those that
// `ended` came after.
void submit_again(runtime::Supervisor& supervisor, runtime::Call& call, const core::Group& ended,
                  core::Submit again, const runtime::Supervisor::OnSubmitted& done);

}  // namespace tether::server
