// A task inherits no descriptor, so a command that names one of the caller's cannot work.
#pragma once

#include <optional>
#include <string>

#include "tether/spec.h"

namespace tether::cli {

// A warning about the first such in the commands and variables of `spec`, such as the /dev/fd/63
// that a shell puts in place of <(…).
std::optional<std::string> descriptor_warning(const GroupSpec& spec);

}  // namespace tether::cli
