#pragma once

#include <optional>
#include <string>

namespace tether::os {

// What to do about a symbolic link among the folders that lead to a path.
enum class Links { follow, refuse };

// Removes a file, or a folder and all that is in it. It follows no symbolic link at or below
// `path`, and enters no other mount. It goes on past errors, and returns the first. A path that
// does not exist is no error.
std::optional<std::string> remove_tree(const std::string& path, Links above = Links::follow);

// Why `path` must not be removed, if it is "/", $HOME, any user's home or a folder above one of
// those, under whatever name. It only looks.
std::optional<std::string> objection_to_removing(const std::string& path);

}  // namespace tether::os
