#include "daemon/runtime/config/config.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <map>

#include "common/diagnosis/diagnoser.h"
#include "common/fd.h"
#include "common/text.h"
#include "common/units.h"
#include "daemon/keeper/formats/log_format.h"

namespace tether::runtime {
namespace {

constexpr std::size_t kLargestFile = 1 << 20;

// Takes one key's value. Throws std::invalid_argument, saying what it should have been.
using Setter = std::function<void(const toml::node&)>;
using Setters = std::map<std::string, Setter>;

// Durations and sizes may be written as text or as numbers.
std::string text_of(const toml::node& node) {
  if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
  if (const auto* real = node.as_floating_point()) return std::to_string(real->get());
  return node.value_or(std::string{});
}

Setter duration(core::Duration& field) {
  return [&field](const toml::node& node) {
    field = common::parse_duration(text_of(node)).value_or(core::Duration{});
    if (field == core::Duration{}) {
      throw std::invalid_argument{R"(must be a duration above 0, such as "30s", "1h30m" or "7d")"};
    }
  };
}

Setter size(std::uint64_t& field, std::uint64_t least, std::uint64_t most) {
  return [=, &field](const toml::node& node) {
    const std::optional<std::uint64_t> bytes = common::parse_size(text_of(node));
    if (!bytes || *bytes < least || *bytes > most) {
      throw std::invalid_argument{R"(must be a size such as "64M", from )" +
                                  common::format_size(least) + " to " + common::format_size(most)};
    }
    field = *bytes;
  };
}

Setter count(std::uint64_t& field, std::int64_t most) {
  return [most, &field](const toml::node& node) {
    const std::int64_t number = node.value_exact<std::int64_t>().value_or(0);
    if (number < 1 || number > most) {
      throw std::invalid_argument{fmt::format("must be a whole number from 1 to {}", most)};
    }
    field = static_cast<std::uint64_t>(number);
  };
}

Setter level(LogLevel& field) {
  return [&field](const toml::node& node) {
    const std::map<std::string, LogLevel> levels{{"debug", LogLevel::debug},
                                                 {"info", LogLevel::info},
                                                 {"warning", LogLevel::warning},
                                                 {"error", LogLevel::error}};
    const auto found = levels.find(text_of(node));
    if (found == levels.end()) {
      throw std::invalid_argument{R"(must be "debug", "info", "warning" or "error")"};
    }
    field = found->second;
  };
}

Setter text(std::string& field) {
  return [&field](const toml::node& node) {
    field = text_of(node);
    if (field.empty()) throw std::invalid_argument{"must be text, and not empty"};
  };
}

Setter names(std::map<std::string, std::string>& field) {
  return [&field](const toml::node& node) {
    const toml::table* table = node.as_table();
    if (table == nullptr || (!table->empty() && !table->is_homogeneous<std::string>())) {
      throw std::invalid_argument{
          R"(must be a section of lines such as "node1.example" = "alice")"};
    }
    for (const auto& [name, user] : *table) field[std::string{name.str()}] = text_of(user);
  };
}

constexpr std::size_t kLongestList = 256;

Setter devices(std::optional<std::vector<std::string>>& field) {
  return [&field](const toml::node& node) {
    const std::invalid_argument bad{
        R"(must be a list of at most 256 different devices, such as ["0", "1"])"};
    if (!node.is_array() || node.as_array()->size() > kLongestList)
      throw std::invalid_argument{bad};
    field.emplace();
    for (const toml::node& item : *node.as_array()) {
      const std::string name = text_of(item);
      if (name.empty() || name.find_first_of(", ") != std::string::npos ||
          common::printable(name) != name || std::count(field->begin(), field->end(), name) > 0) {
        throw std::invalid_argument{bad};
      }
      field->push_back(name);
    }
  };
}

Setter patterns(std::vector<std::string>& field) {
  return [&field](const toml::node& node) {
    const toml::array* list = node.as_array();
    if (list == nullptr || list->size() > kLongestList ||
        (!list->empty() && !list->is_homogeneous<std::string>())) {
      throw std::invalid_argument{"must be a list of at most 256 regular expressions"};
    }
    for (const toml::node& item : *list) {
      if (const auto error = diagnosis::pattern_error(field.emplace_back(text_of(item)))) {
        throw std::invalid_argument{"has a bad pattern, " + common::in_quotes(field.back()) + ": " +
                                    *error};
      }
    }
  };
}

Setter command(std::vector<std::string>& field) {
  return [&field](const toml::node& node) {
    if (const toml::array* list = node.as_array();
        list != nullptr && list->is_homogeneous<std::string>()) {
      for (const toml::node& word : *list) field.push_back(text_of(word));
    } else if (node.is_string() && !text_of(node).empty()) {
      field = {"/bin/sh", "-c", text_of(node)};
    } else {
      throw std::invalid_argument{"must be a command for the shell, or an array of arguments"};
    }
  };
}

Setter port(std::optional<std::uint16_t>& field) {
  return [&field](const toml::node& node) {
    field = node.is_integer() ? node.value<std::uint16_t>() : std::nullopt;
    if (!field) throw std::invalid_argument{"must be a port from 1 to 65535, or 0 for any"};
  };
}

Setters setters_for(Config& config) {
  constexpr std::uint64_t kHugeSize = std::uint64_t{1000} << 40;
  core::Limits& limits = config.limits;
  return {{"idle_exit", duration(config.idle_exit)},
          {"log_level", level(config.log_level)},
          {"gpus", devices(config.gpus)},
          {"victim_patterns", patterns(config.victim_patterns)},
          {"cgroup", text(config.cgroup)},
          {"on_end", command(config.on_end)},
          {"on_stuck", command(config.on_stuck)},
          {"metrics.port", port(config.metrics_port)},
          {"limits.resources_per_group", count(limits.resources_per_group, 1'000'000)},
          {"limits.members", count(limits.members, 1'000'000)},
          {"limits.locks_per_member", count(limits.locks_per_member, 100'000)},
          {"limits.tasks_per_group", count(limits.tasks_per_group, 100'000'000)},
          {"limits.running_tasks_per_group", count(limits.running_tasks_per_group, 1'000'000)},
          {"limits.live_groups", count(limits.live_groups, 10'000'000)},
          {"limits.request_size", size(config.request_size, 16 << 10, 1 << 30)},
          {"limits.log_size", size(config.log_size, keeper::kSmallestLogLimit, kHugeSize)},
          {"limits.unkillable_after", duration(limits.unkillable_after)},
          {"limits.cleanup_timeout", duration(limits.cleanup_timeout)},
          {"users.group", text(config.users.group)},
          {"users.admin_group", text(config.users.admin_group)},
          {"users.live_groups", count(limits.per_user.groups, 10'000'000)},
          {"users.tasks", count(limits.per_user.tasks, 1'000'000'000)},
          {"users.running_tasks", count(limits.per_user.tasks_at_once, 1'000'000)},
          {"users.members", count(limits.per_user.members, 1'000'000)},
          {"users.ports", count(limits.per_user.ports, 65'535)},
          {"users.connections", count(config.users.connections, 1'000'000)},
          {"users.calls", count(config.users.calls, 1'000'000)},
          {"users.log_space", size(config.users.log_space, 1 << 20, kHugeSize)},
          {"remote.listen", text(config.remote.listen)},
          {"remote.certificate", text(config.remote.certificate)},
          {"remote.key", text(config.remote.key)},
          {"remote.authority", text(config.remote.authority)},
          {"remote.revocations", text(config.remote.revocations)},
          {"remote.lease", duration(limits.lease)},
          {"remote.users", names(config.remote.users)},
          {"history.max_age", duration(config.history.max_age)},
          {"history.max_size", size(config.history.max_size, 1, kHugeSize)},
          {"history.max_events", count(config.history.max_events, 1'000'000'000)}};
}

std::string place(const std::string& path, const toml::source_region& source) {
  return fmt::format("{}:{}: ", path, source.begin.line);
}

std::string suggestion(const std::string& name, const Setters& setters) {
  std::vector<std::string> known;
  for (const auto& [key, setter] : setters) {
    const std::string section = key.substr(0, key.find('.'));
    // The right key under the wrong heading.
    if (key.substr(key.find('.') + 1) == name.substr(name.rfind('.') + 1)) {
      return "; it belongs " + (section == key ? "above all sections" : "under [" + section + "]");
    }
    known.push_back(key);
    known.push_back(section);
  }
  return common::did_you_mean(name, known);
}

void apply(const std::string& path, const toml::table& table, const std::string& prefix,
           const Setters& setters) {
  for (const auto& [key, node] : table) {
    const std::string name = prefix + std::string{key.str()};
    const auto next = setters.lower_bound(name);
    if (next != setters.end() && next->first == name) {
      try {
        next->second(node);
      } catch (const std::invalid_argument& error) {
        const std::string given = node.is_string()    ? common::in_quotes(text_of(node))
                                  : node.is_integer() ? text_of(node)
                                                      : "";
        throw BadConfig{place(path, node.source()) + name + " " + error.what() +
                        (given.empty() ? "" : ", not " + given)};
      }
    } else if (next != setters.end() && next->first.starts_with(name + ".")) {
      if (!node.is_table()) {
        throw BadConfig{place(path, key.source()) + name + " must be a section"};
      }
      apply(path, *node.as_table(), name + ".", setters);
    } else {
      throw BadConfig{place(path, key.source()) + "unknown key " + common::in_quotes(name) +
                      suggestion(name, setters)};
    }
  }
}

}  // namespace

Config load_config(const std::string& path, Config defaults) {
  const std::optional<std::string> text = common::read_file(path, kLargestFile + 1);
  if (!text) throw BadConfig{"cannot read " + path + ": " + common::error_text(errno)};
  if (text->size() > kLargestFile) throw BadConfig{path + " is larger than 1 MiB"};
  if (text->starts_with("\xFF\xFE") || text->starts_with("\xFE\xFF")) {
    throw BadConfig{path + ":1: the file is UTF-16; save it as UTF-8"};
  }
  Config config = std::move(defaults);
  try {
    apply(path, toml::parse(*text), "", setters_for(config));
  } catch (const toml::parse_error& error) {
    throw BadConfig{place(path, error.source()) + std::string{error.description()}};
  }
  for (std::string* file : {&config.remote.certificate, &config.remote.key,
                            &config.remote.authority, &config.remote.revocations}) {
    if (!file->empty() && !file->starts_with('/'))
      file->insert(0, path.substr(0, path.rfind('/') + 1));
  }
  return config;
}

}  // namespace tether::runtime
