#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tether::common {

// The argv that has /bin/sh run `script`. If that is one plain command, its program takes the
// shell's place, so that it gets the signals and its death by one is seen as such.
std::vector<std::string> shell_command(std::string_view script);

// `command` as it could be typed to a shell, with quotes where they are needed.
std::string command_line(const std::vector<std::string>& command);

}  // namespace tether::common
