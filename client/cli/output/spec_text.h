// A spec as `check` shows it, in the words of a group file.
#pragma once

#include <string>
#include <string_view>

#include "tether/spec.h"

namespace tether::cli {

// What is left at its default is left out.
std::string spec_text(const GroupSpec& group);

std::string_view name_of(Restart restart);

}  // namespace tether::cli
