// Group files: TOML and Procfiles. docs/group-files.md has their keys.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/files/env_file.h"
#include "client/files/item_source.h"
#include "tether/spec.h"

namespace tether::files {

// What a group file is read against. All but the first come from flags, and so win over the file.
struct Context {
  Surroundings surroundings;
  std::vector<Source> env_files;
  Variables variables;
  std::optional<std::vector<std::string>> items;  // For the tasks that have `each`.
  bool items_have_columns = false;
};

struct GroupFile {
  // Its surroundings are set, and its paths absolute. It has no task if its only work was batches,
  // and they are empty.
  GroupSpec spec;
  // For each task, the variables from env files.
  std::map<std::string, Variables> from_env_files;
  std::vector<std::string> warnings;
  std::vector<std::string> hints;  // What may be meant as it is, so that only `check` tells of it.
  std::shared_ptr<ItemSource> more_items;  // Set if its only task is a batch whose input goes on.

  // Adds it to the spec's files, unless it is among them or came through a pipe.
  void note_file(const std::string& path, const std::string& digest, bool is_env_file);
};

// Each is TOML if its name ends in .toml, and else a Procfile. The later overrides the earlier.
// Throws FileError.
GroupFile read_group_files(const std::vector<std::string>& paths, const Context& context);

// Whether the file is no longer as it was when the spec was made.
bool has_changed(const SourceFile& file);

// The caller's environment with `files` over it, and then the context's own env files.
Environment environment_of(const Context& context, const std::vector<Source>& files,
                           std::vector<std::string>& warnings,
                           const std::vector<std::string>& free_ports = {});

// For tasks that start in `folder`.
Surroundings surroundings_in(const std::string& folder, const Context& context,
                             Environment environment);

}  // namespace tether::files
