#pragma once

#include "client/cli/args/command.h"
#include "client/files/group_file.h"

namespace tether::cli {

Option dry_run_option();

// Prints the command of each task and item, a line each, as it could be typed to a shell.
void print_commands(const Invocation& invocation, const files::GroupFile& group);

}  // namespace tether::cli
