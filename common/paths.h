// Paths as the user gave them. Symbolic links stay in them, so they follow a link that moves.
#pragma once

#include <optional>
#include <string>

namespace tether::common {

// $PWD if that leads to the working folder, and else its real path. Nothing, with errno set, if the
// folder has been removed.
std::optional<std::string> working_folder();

// `path` from the root, without "." and "..". Only the links before a ".." are resolved, since they
// decide where it leads. Nothing, with errno set, if `path` is relative and there is no working
// folder.
std::optional<std::string> absolute_path(const std::string& path);

}  // namespace tether::common
