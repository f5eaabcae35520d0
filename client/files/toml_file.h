#pragma once

#include <string>

#include "client/files/group_file.h"

namespace tether::files {

// Relative paths start at `folder`. Throws FileError.
GroupFile read_toml(const Source& file, const std::string& folder, const Context& context);

}  // namespace tether::files
