// A spec as `check` shows it, in the words of a group file.
#pragma once

#include <string>

#include "client/files/group_file.h"

namespace tether::cli {

// The spec, with the variables from env files added to each task's `env`.
GroupSpec as_checked(files::GroupFile group);

// What is left at its default is left out.
std::string spec_text(const GroupSpec& group);

}  // namespace tether::cli
