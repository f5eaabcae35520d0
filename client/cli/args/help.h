// The text of --help.
#pragma once

#include <string>

#include "client/cli/args/command.h"

namespace tether::cli {

// Lists the commands: all, or those whose first word is `family`.
std::string overview(const std::vector<Command>& commands, const std::string& family);

std::string help(const Command& command);

// "tether logs [OPTIONS] TARGET".
std::string synopsis(const Command& command);

}  // namespace tether::cli
