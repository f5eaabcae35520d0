// The types of value that a row of the option table can have. Each has a `read`, which takes a
// Value and, if a flag can have this type, a FlagValue; and a `show`, for `tether check`.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/files/options.h"
#include "common/shell.h"
#include "common/signals.h"
#include "common/units.h"

namespace tether::files::types {

struct Printed {
  static std::string show(const auto& value) { return fmt::to_string(value); }
};

struct Switch : Printed {
  static bool read(const auto& value) { return value.boolean(); }
};

struct Count : Printed {
  static unsigned read(const auto& value) { return value.count(0); }
};

struct PositiveCount : Printed {
  static unsigned read(const auto& value) { return value.count(1); }
};

struct Integer : Printed {
  static int read(const auto& value) { return value.integer(INT32_MIN, INT32_MAX); }
};

struct PositiveNumber : Printed {
  static double read(const auto& value) { return value.positive_number(); }
};

struct Text : Printed {
  static std::string read(const auto& value) { return value.string(); }
};

struct Name : Printed {
  static std::string read(const auto& value) { return value.name(); }
};

struct Path : Printed {
  static std::string read(const auto& value) { return value.path(); }
};

struct Names {
  static std::vector<std::string> read(const auto& value) { return value.names(); }
  static std::string show(const std::vector<std::string>& words) {
    return common::command_line(words);
  }
};

struct Argv : Names {
  static std::vector<std::string> read(const Value& value) { return value.command(); }
};

// A duration that may be 0.
struct Delay {
  static Duration read(const auto& value) { return value.duration(); }
  static std::string show(Duration duration) { return common::format_duration(duration); }
};

// A duration above 0.
struct TimeLimit : Delay {
  static Duration read(const auto& value) { return value.positive_duration(); }
};

struct Size {
  static std::uint64_t read(const auto& value) { return value.size(); }
  static std::string show(std::uint64_t bytes) { return common::format_size(bytes); }
};

struct Signal {
  static int read(const auto& value) { return value.signal(); }
  static std::string show(int signal) { return common::signal_name(signal); }
};

// One of a few words, each with its meaning.
template <typename Meaning>
class Choice {
 public:
  Choice(std::initializer_list<std::pair<const char*, Meaning>> choices) {
    for (const auto& [word, meaning] : choices) {
      words_.emplace_back(word);
      meanings_.push_back(meaning);
    }
  }

  Meaning read(const auto& value) const { return meanings_[value.choice(words_)]; }
  std::string show(const Meaning& meaning) const {
    return words_.at(std::find(meanings_.begin(), meanings_.end(), meaning) - meanings_.begin());
  }

 private:
  std::vector<std::string> words_;
  std::vector<Meaning> meanings_;
};

// The struct that has a field, to write to. A group gets a Rendezvous at the first such write.
template <typename Spec>
Spec& owner(GroupSpec& group, TaskSpec& task) {
  if constexpr (std::is_same_v<Spec, Rendezvous>) {
    return group.rendezvous ? *group.rendezvous : group.rendezvous.emplace();
  } else {
    return std::get<Spec&>(std::tie(group, task));
  }
}

// The same to read from. Null if the group has no Rendezvous.
template <typename Spec>
const Spec* find_owner(const GroupSpec& group, const TaskSpec& task) {
  if constexpr (std::is_same_v<Spec, Rendezvous>) {
    return group.rendezvous ? &*group.rendezvous : nullptr;
  } else {
    return &std::get<const Spec&>(std::tie(group, task));
  }
}

// An option that is one field of a GroupSpec, TaskSpec or Rendezvous.
template <typename Spec, typename Member, typename Type>
Field field(Member Spec::*member, const Type& type) {
  const auto read = [=](const auto& value, GroupSpec& group, TaskSpec& task) {
    owner<Spec>(group, task).*member = type.read(value);
  };
  Field made{.read_key = read};
  if constexpr (requires(const FlagValue& flag) { type.read(flag); }) made.read_flag = read;
  made.show = [=](const std::string& key, const GroupSpec& group,
                  const TaskSpec& task) -> std::vector<Shown> {
    const Spec* spec = find_owner<Spec>(group, task);
    if (spec == nullptr || spec->*member == Spec{}.*member) return {};
    // This copies a member that is optional already, and wraps any other.
    return {{key, type.show(*std::optional{spec->*member})}};
  };
  return made;
}

}  // namespace tether::files::types
