// Env files. docs/group-files.md has the dialect.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/files/source.h"

namespace tether::files {

using Variables = std::map<std::string, std::string>;

// What a process would get: inherited variables, and those of env files over them.
class Environment {
 public:
  Environment() = default;
  // From KEY=VALUE entries.
  explicit Environment(const std::vector<std::string>& inherited);

  // Adds an env file's variables, with a warning for each likely mistake. Throws FileError.
  void read(const Source& file, std::vector<std::string>& warnings);
  void set(const std::string& name, const std::string& value) { given_[name] = value; }

  // Null if it is not set.
  const std::string* find(const std::string& name) const;
  // Those that are not inherited.
  const Variables& given() const { return given_; }
  // All, as KEY=VALUE.
  std::vector<std::string> entries() const;

 private:
  std::vector<std::string> inherited_order_;
  Variables inherited_;
  Variables given_;
};

}  // namespace tether::files
