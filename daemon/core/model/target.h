#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/core/model/types.h"

namespace tether::core {

// GROUP or GROUP/TASK, as users write it.
struct Target {
  std::optional<GroupId> id;
  std::string name;  // If there is no id.
  std::string task;
  std::uint32_t account = 0;  // Each account has names of its own.

  // Both throw Refusal.
  static Target parse(std::string_view text);
  static Target parse_group(std::string_view text);

  Refusal not_found() const;
};

}  // namespace tether::core
