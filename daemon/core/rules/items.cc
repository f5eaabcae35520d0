#include "daemon/core/rules/items.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/batch/item_command.h"
#include "common/shell.h"
#include "daemon/core/rules/validate.h"

namespace tether::core {
namespace {

constexpr std::size_t kLongestItem = kLongestArgument - std::string_view{"TETHER_ITEM="}.size();
// A text, and columns that are no longer than it.
constexpr std::size_t kLongestItemWithColumns = 2 * kLongestItem + 2;
constexpr std::size_t kLongestNumber = 10;
constexpr std::uint64_t kMostItemBytes = 1 << 30;

// That the command still fits once each placeholder in it has this many bytes.
void validate_expansion(const TaskSpec& spec, std::size_t longest) {
  std::size_t total = 0;
  for (const std::string& word : spec.command) {
    std::size_t size = word.size();
    for (const common::Placeholder& place : common::placeholders_in(word, spec.has_columns)) {
      size += (place.is_text() ? longest : kLongestNumber) - place.size;
    }
    if (size > kLongestArgument || (total += size) > kLongestCommand) {
      throw Refusal{Refusal::Code::invalid,
                    "tasks." + spec.name +
                        ".command: with its longest item in place of each {}, an argument has more "
                        "than 131,071 bytes, or all have more than 6 MiB"};
    }
  }
}

}  // namespace

void validate_items(const TaskSpec& spec, const std::vector<std::string>& items,
                    std::size_t before) {
  std::size_t longest = 0;
  for (std::size_t i = 0; i < items.size(); ++i) {
    const std::string_view item = items[i];
    const std::string_view text = spec.has_columns ? common::item_text(item) : item;
    const std::string_view columns = item.substr(std::min(text.size() + 1, item.size()));
    longest = std::max({longest, text.size(), columns.size()});
    if (text.size() <= kLongestItem && text.find('\0') == std::string::npos &&
        item.size() <= kLongestItemWithColumns) {
      continue;
    }
    const std::string field = fmt::format("tasks.{}.items: item {}", spec.name, before + i + 1);
    validate_text(field, std::string{text}, kLongestItem);
    throw Refusal{Refusal::Code::invalid,
                  fmt::format("{}: with its columns it has more than the limit of {} bytes", field,
                              kLongestItemWithColumns)};
  }
  if (!items.empty()) validate_expansion(spec, longest);
}

void validate_added_items(const Group& group, const std::vector<std::string>& items) {
  const TaskSpec& spec = group.task_specs[0];
  validate_items(spec, items, spec.items.size());
  std::uint64_t bytes = group.input.bytes;
  for (const std::string& item : items) bytes += item.size();
  if (bytes > kMostItemBytes) {
    throw Refusal{Refusal::Code::over_limit,
                  "the items of a batch may have at most 1 GiB in all; split the work"};
  }
}

std::optional<std::uint32_t> free_slot(const Group& group, TaskIndex task) {
  const TaskSpec& spec = group.spec_of(task);
  const auto has_slot = [](const std::string& word) {
    return word.find("{%}") != std::string::npos;
  };
  if (!spec.is_batch() || std::ranges::none_of(spec.command, has_slot)) return std::nullopt;
  const std::vector<TaskIndex> peers = group.active_among(group.tasks_of(group.spec_index(task)));
  std::vector<bool> is_taken(peers.size() + 1);
  for (const TaskIndex peer : peers) {
    const std::uint32_t slot = group.attempt(peer).slot.value_or(0);
    if (slot > 0 && slot <= is_taken.size()) is_taken[slot - 1] = true;
  }
  return std::find(is_taken.begin(), is_taken.end(), false) - is_taken.begin() + 1;
}

std::vector<std::string> item_argv(const Settings& settings, const Group& group, TaskIndex task) {
  const TaskSpec& spec = group.spec_of(task);
  const std::string& item = group.item_of(task);
  if (spec.command.empty()) return common::shell_command(common::item_text(item), settings.bash);
  return common::item_command(spec.command, {.item = item,
                                             .has_columns = spec.has_columns,
                                             .number = group.item_number(task) + std::uint64_t{1},
                                             .slot = group.attempt(task).slot.value_or(1)});
}

}  // namespace tether::core
