// Turns what was given to `tether torchrun` into a group.
#pragma once

#include <map>
#include <string>

#include "client/cli/args/arguments.h"
#include "tether/spec.h"

namespace tether::cli::torchrun {

struct Translation {
  Arguments for_run;
  GroupSpec spec;
  std::string run_id;
};

// It leaves out the options for logs. Throws UsageError.
Translation translate(const Arguments& given);

// Replaces $NAME, ${NAME} and $$ as Python's string.Template does, and leaves other names alone.
std::string substitute(const std::string& text, const std::map<std::string, std::string>& values);

}  // namespace tether::cli::torchrun
