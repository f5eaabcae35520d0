#pragma once

#include <string>
#include <vector>

#include "client/files/group_file.h"

namespace tether::files {

// Relative paths start at `folder`. Throws FileError.
GroupFile read_toml(const Source& file, const std::string& folder, const Context& context);

struct TomlLayer {
  Source file;
  std::string folder;
};

// The same for several files, the later overriding. The tasks run in the folder of the first.
GroupFile read_toml_layers(const std::vector<TomlLayer>& layers, const Context& context);

}  // namespace tether::files
