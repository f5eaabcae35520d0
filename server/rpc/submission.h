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

}  // namespace tether::server
