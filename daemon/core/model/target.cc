#include "daemon/core/model/target.h"

#include <fmt/format.h>

#include "common/parse_number.h"
#include "common/text.h"

namespace tether::core {

Target Target::parse(std::string_view text) {
  const std::size_t slash = text.find('/');
  const std::string_view group = text.substr(0, slash);
  const std::string_view task = slash == std::string_view::npos ? "" : text.substr(slash + 1);
  if (group.empty() || (slash != std::string_view::npos && task.empty())) {
    throw Refusal{Refusal::Code::invalid,
                  common::in_quotes(text) + " is no target; give GROUP or GROUP/TASK"};
  }
  if (const std::optional<std::uint64_t> id = common::parse_number<std::uint64_t>(group)) {
    return {.id = GroupId{*id}, .task = std::string{task}};
  }
  return {.name = std::string{group}, .task = std::string{task}};
}

Target Target::parse_group(std::string_view text) {
  if (text.empty() || text.find('/') != std::string_view::npos) {
    throw Refusal{Refusal::Code::invalid,
                  common::in_quotes(text) + " is no group; give a group's id or name"};
  }
  return parse(text);
}

Refusal Target::not_found() const {
  return {Refusal::Code::not_found,
          fmt::format("no group {}; `tether status --all` lists them",
                      id ? fmt::to_string(number(*id)) : "named " + common::in_quotes(name))};
}

}  // namespace tether::core
