// Reads torchrun's command line, by the rules of Python's argparse.
#pragma once

#include <string>
#include <vector>

#include "client/cli/args/command.h"

namespace tether::cli::torchrun {

// All of torchrun's, by their names with dashes.
const std::vector<Option>& options();

// Takes torchrun's options, also with underscores, shortened, or from the PET_ variables, and
// `others` by their whole long names. The script and its arguments become `program`. Throws
// UsageError.
Arguments parse(const std::vector<std::string>& words, const std::vector<Option>& others);

}  // namespace tether::cli::torchrun
