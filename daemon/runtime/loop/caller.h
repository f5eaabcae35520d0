#pragma once

#include <cstdint>
#include <string>

#include "daemon/core/model/spec.h"

namespace tether::runtime {

// Who a call is from. To a daemon that serves one user, all callers are account 0 and admins.
struct Caller {
  core::Account account;
  bool is_admin = true;
  bool is_remote = false;
  // Of a local caller's process. The pid is 0 if that is outside our pid namespace.
  int pid = 0;
  std::uint32_t uid = 0;

  bool may_use(std::uint32_t owner) const { return is_admin || owner == account.id; }
};

}  // namespace tether::runtime
