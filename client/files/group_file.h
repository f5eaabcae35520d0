// Group files: TOML and Procfiles. docs/group-files.md has their keys.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/files/env_file.h"
#include "tether/spec.h"

namespace tether::files {

// What a group file is read against. The last three come from flags, and so win over the file.
struct Context {
  Surroundings surroundings;
  std::vector<Source> env_files;
  Variables variables;
  std::optional<std::vector<std::string>> items;  // For the tasks that have `each`.
};

struct GroupFile {
  // Its surroundings are set, and its paths absolute. It has no task if its only work was batches,
  // and they are empty.
  GroupSpec spec;
  // For each task, the variables from env files.
  std::map<std::string, Variables> from_env_files;
  std::vector<std::string> warnings;
};

// TOML if the name ends in .toml, else a Procfile. Throws FileError.
GroupFile read_group_file(const std::string& path, const Context& context);

// The caller's environment with `files` over it, and then the context's own env files.
Environment environment_of(const Context& context, const std::vector<Source>& files,
                           std::vector<std::string>& warnings);

// For tasks that start in `folder`.
Surroundings surroundings_in(const std::string& folder, const Context& context,
                             Environment environment);

}  // namespace tether::files
