#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tether::common {

// The path of Bash. Empty if this machine has none.
std::string find_bash();

// The argv that has /bin/sh run a script, or else `bash`, if that is given and the script needs it.
// The program that ends the script takes the shell's place where it can, so that it gets the
// signals and its death by one is seen as such.
std::vector<std::string> shell_command(std::string_view text, const std::string& bash = "");

// `command` as it could be typed to a shell, with quotes where they are needed.
std::string command_line(const std::vector<std::string>& command);

}  // namespace tether::common
