// Matches paths against patterns, one name at a time, so that a walk enters no folder in vain.
#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace tether::watch {

class Patterns {
 public:
  // How far the path of a folder has got: pairs of a pattern, and of its part that comes next.
  using Progress = std::set<std::pair<std::size_t, std::size_t>>;

  // Relative patterns start at `folder`, which is absolute.
  Patterns(const std::string& folder, const std::vector<std::string>& patterns);

  Progress at_root() const;
  // The progress of a folder in that folder. Empty if nothing below it can match. "**" does not
  // follow a link, which could lead in a circle.
  Progress enter(const Progress& folder, const std::string& name, bool is_link) const;
  bool matches_file(const Progress& folder, const std::string& name) const;
  // The only names that matter in the folder. Nothing if a wildcard could match any.
  std::optional<std::set<std::string>> fixed_names(const Progress& folder) const;

 private:
  struct Part {
    enum class Kind { fixed, wildcard, any_folders };
    Kind kind = Kind::fixed;
    std::string text;
  };
  struct Pattern {
    bool leaves_out = false;
    std::vector<Part> parts;
    // How many parts are as written. Those after them stand for all that is below a folder.
    std::size_t written = 0;
  };

  static Pattern parse(const std::string& folder, std::string text);
  void add(Progress& progress, std::size_t pattern, std::size_t part) const;
  // The patterns that get past `name`. Empty if one of them leaves it out.
  Progress step(const Progress& folder, const std::string& name, bool is_link) const;

  std::vector<Pattern> patterns_;
};

}  // namespace tether::watch
