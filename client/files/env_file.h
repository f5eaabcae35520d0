// Env files. docs/group-files.md has the dialect.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "client/files/source.h"

namespace tether::files {

using Variables = std::map<std::string, std::string>;

// What a process would get: inherited variables, and those of env files over them.
//
// Some values, such as a free port's, are known only when a task starts. A variable that refers to
// one is given out as a template, which the daemon expands: see TaskSpec::templates.
class Environment {
 public:
  Environment() = default;
  // From KEY=VALUE entries.
  explicit Environment(const std::vector<std::string>& inherited);

  // Adds an env file's variables, with a warning for each likely mistake. Throws FileError.
  void read(const Source& file, std::vector<std::string>& warnings);
  void set(const std::string& name, const std::string& value) { given_[name] = value; }
  // Sets it to `text`, with each ${…} expanded as in an env file. Throws FileError, whose message
  // begins with `place`.
  void expand(const std::string& name, std::string_view text, const std::string& place);
  // From now on, a reference to one of these is left for the daemon.
  void defer(const std::vector<std::string>& names) {
    deferred_.insert(names.begin(), names.end());
  }
  bool is_deferred(const std::string& name) const { return deferred_.contains(name); }

  // Null if it is not set.
  const std::string* find(const std::string& name) const;
  // Those that are not inherited.
  Variables given() const;
  // The names of those whose values are templates.
  std::vector<std::string> templates() const;
  // All, as KEY=VALUE.
  std::vector<std::string> entries() const;

 private:
  std::vector<std::string> inherited_order_;
  Variables inherited_;
  Variables given_;
  std::set<std::string> deferred_;
};

}  // namespace tether::files
