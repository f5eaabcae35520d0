#pragma once

#include <vector>

#include "client/files/source.h"
#include "tether/spec.h"

namespace tether::files {

inline constexpr unsigned kDefaultBasePort = 5000;

// A Procfile's entries in order, with PORT and PS in their `env`. Throws FileError.
std::vector<TaskSpec> parse_procfile(const Source& file, unsigned base_port = kDefaultBasePort);

}  // namespace tether::files
