// Variables whose values refer to what is known only when a task starts, such as a free port.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tether::core {

// Those of the KEY=VALUE entries whose key is one of `names`.
std::vector<std::string> entries_named(const std::vector<std::string>& entries,
                                       const std::vector<std::string>& names);

// The entries, with each ${NAME} in their values replaced by `value_of(NAME)`, and each $$ by $.
std::vector<std::string> expand_templates(
    const std::vector<std::string>& entries,
    const std::function<std::string(const std::string&)>& value_of);

}  // namespace tether::core
