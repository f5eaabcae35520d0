#include "daemon/helpers/watch/patterns.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

namespace tether::watch {
namespace {

// The backups and automatic saves of editors, such as "app.py~" and "#app.py#".
bool is_editors_own(const std::string& name) {
  return name.ends_with('~') || (name.starts_with('#') && name.ends_with('#'));
}

// They are large or are written by the task itself, and are seldom meant.
bool is_skipped_folder(const std::string& name) {
  return name.starts_with('.') || name == "node_modules" || name == "__pycache__";
}

}  // namespace

Patterns::Patterns(const std::string& folder, const std::vector<std::string>& patterns) {
  patterns_.reserve(patterns.size());
  for (const std::string& text : patterns) patterns_.push_back(parse(folder, text));
}

Patterns::Pattern Patterns::parse(const std::string& folder, std::string text) {
  Pattern pattern{.leaves_out = text.starts_with('!')};
  if (pattern.leaves_out) text.erase(0, 1);
  std::vector<Part>& parts = pattern.parts;
  const auto append = [&](const std::filesystem::path& path, bool is_fixed) {
    for (const std::filesystem::path& piece : path.relative_path()) {
      const std::string& name = piece.native();
      if (name.empty() || name == ".") continue;
      const bool is_plain = is_fixed || name.find_first_of("*?[\\") == std::string::npos;
      parts.push_back({is_plain       ? Part::Kind::fixed
                       : name == "**" ? Part::Kind::any_folders
                                      : Part::Kind::wildcard,
                       name});
    }
  };
  if (!text.starts_with('/')) append(folder, true);
  append(text, false);
  pattern.written = parts.size();
  // A name with no wildcard may be a folder's, and then stands for all below it.
  if (parts.empty() || parts.back().kind == Part::Kind::fixed || text.ends_with('/')) {
    parts.push_back({Part::Kind::any_folders});
  }
  if (parts.back().kind == Part::Kind::any_folders) parts.push_back({Part::Kind::wildcard, "*"});
  return pattern;
}

void Patterns::add(Progress& progress, std::size_t pattern, std::size_t part) const {
  const std::vector<Part>& parts = patterns_[pattern].parts;
  progress.emplace(pattern, part);
  // "**" may also stand for no folder at all.
  while (part < parts.size() && parts[part].kind == Part::Kind::any_folders) {
    progress.emplace(pattern, ++part);
  }
}

Patterns::Progress Patterns::at_root() const {
  Progress progress;
  for (std::size_t pattern = 0; pattern < patterns_.size(); ++pattern) add(progress, pattern, 0);
  return progress;
}

Patterns::Progress Patterns::step(const Progress& folder, const std::string& name,
                                  bool is_link) const {
  Progress next;
  for (const auto& [index, place] : folder) {
    const Pattern& pattern = patterns_[index];
    const Part& part = pattern.parts[place];
    if (part.kind == Part::Kind::any_folders) {
      if (pattern.leaves_out || (!is_link && !is_skipped_folder(name))) add(next, index, place);
      continue;
    }
    const bool matches = part.kind == Part::Kind::fixed
                             ? part.text == name
                             : ::fnmatch(part.text.c_str(), name.c_str(),
                                         pattern.leaves_out ? 0 : FNM_PERIOD) == 0 &&
                                   !is_editors_own(name);
    if (!matches) continue;
    if (pattern.leaves_out && place + 1 >= pattern.written) return {};
    add(next, index, place + 1);
  }
  return next;
}

Patterns::Progress Patterns::enter(const Progress& folder, const std::string& name,
                                   bool is_link) const {
  Progress next = step(folder, name, is_link);
  std::erase_if(
      next, [&](const auto& entry) { return entry.second == patterns_[entry.first].parts.size(); });
  const bool is_wanted = std::ranges::any_of(
      next, [&](const auto& entry) { return !patterns_[entry.first].leaves_out; });
  return is_wanted ? next : Progress{};
}

bool Patterns::matches_file(const Progress& folder, const std::string& name) const {
  return std::ranges::any_of(step(folder, name, true), [&](const auto& entry) {
    const Pattern& pattern = patterns_[entry.first];
    const std::size_t place = entry.second;
    if (pattern.leaves_out) return false;
    return place == pattern.parts.size() ||
           (place == pattern.written && pattern.parts[place - 1].kind == Part::Kind::fixed);
  });
}

std::optional<std::set<std::string>> Patterns::fixed_names(const Progress& folder) const {
  std::set<std::string> names;
  for (const auto& [index, place] : folder) {
    if (patterns_[index].leaves_out) continue;
    const Part& part = patterns_[index].parts[place];
    if (part.kind != Part::Kind::fixed) return std::nullopt;
    names.insert(part.text);
  }
  return names;
}

}  // namespace tether::watch
