#pragma once

#include <optional>
#include <string>

namespace tether::os {

// Removes a file, or a folder and all that is in it. It follows no symbolic link at or below
// `path`, and enters no other mount. It goes on past errors, and returns the first. A path that
// does not exist is no error.
std::optional<std::string> remove_tree(const std::string& path);

}  // namespace tether::os
