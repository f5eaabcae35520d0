// The `env` tables of a TOML file. A value stands as it is, unless it is { expand = "…" }.
#pragma once

#include <string>
#include <vector>

#include "client/files/env_file.h"
#include "client/files/value.h"
#include "tether/spec.h"

namespace tether::files {

// Gives `task` the values that the tables ask to have expanded. The later table wins, `flags` win
// over all, and each value sees those before it and `environment`. A table may be null.
void expand_env_tables(const std::vector<const Value*>& tables, const Variables& flags,
                       Environment environment, TaskSpec& task);

// Adds a line for each value that looks as if its author wanted it expanded.
void find_unexpanded(const Value* table, const Environment& environment,
                     std::vector<std::string>& hints);

}  // namespace tether::files
