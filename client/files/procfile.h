#pragma once

#include <string>
#include <vector>

#include "client/files/source.h"
#include "tether/spec.h"

namespace tether::files {

inline constexpr unsigned kDefaultBasePort = 5000;

// A Procfile's entries in order, with PORT and PS in their `env`. Throws FileError.
std::vector<TaskSpec> parse_procfile(const Source& file, unsigned base_port = kDefaultBasePort);

// The entries of several Procfiles, as one TOML text for each, so that files of both kinds can
// override each other. An entry keeps the PORT of the first of its name, and a new one gets the
// next.
std::vector<std::string> procfiles_as_toml(const std::vector<Source>& files, unsigned base_port);

}  // namespace tether::files
