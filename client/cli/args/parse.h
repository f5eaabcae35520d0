// Reading the command line. Both functions throw UsageError.
#pragma once

#include <string>
#include <vector>

#include "client/cli/args/command.h"

namespace tether::cli {

struct Selection {
  const Command* command = nullptr;
  std::vector<std::string> words;  // All but the command's name.
  // If there is no command:
  std::string family;  // "daemon", if that was said without what should follow.
  bool help = false;
  bool version = false;
};

Selection select_command(const std::vector<Command>& commands,
                         const std::vector<std::string>& words);

Arguments parse_arguments(const Command& command, const std::vector<std::string>& words);

}  // namespace tether::cli
