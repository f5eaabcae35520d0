#include "daemon/helpers/profile/model.h"

#include <algorithm>
#include <map>

#include "common/ranks.h"

namespace tether::profile {
namespace {

// "rank" for "rank.2" and for "rank.0:rank.5". It is empty for a name that is a pid.
std::string family_name(const std::string& label) {
  std::string task = common::split_rank_label(label).task;
  const std::size_t last = task.find_last_not_of("0123456789");
  if (last == std::string::npos) return "";
  return task[last] == '.' ? task.substr(0, last) : task;
}

}  // namespace

StackId StackTable::add(const std::vector<Frame>& frames) {
  std::string key;
  for (const Frame& frame : frames) {
    key.append(frame.function).append(1, '\0').append(frame.file).append(1, '\0');
    key.append(std::to_string(frame.line)).append(1, '\0');
  }
  const std::lock_guard lock{mutex_};
  const auto [entry, is_new] = ids_.try_emplace(std::move(key), stacks_.size());
  if (is_new) stacks_.push_back(frames);
  return entry->second;
}

const std::vector<Frame>& StackTable::operator[](StackId id) const {
  const std::lock_guard lock{mutex_};
  return stacks_.at(id);
}

std::vector<Family> families_of(std::span<Rank> ranks) {
  std::map<std::string, Family> by_name;
  for (Rank& rank : ranks) by_name[family_name(rank.name)].push_back(&rank);
  std::vector<Family> families;
  Family rest;
  for (auto& [name, family] : by_name) {
    if (family.size() == 1) {
      rest.push_back(family[0]);
    } else {
      families.push_back(std::move(family));
    }
  }
  families.push_back(std::move(rest));
  return families;
}

}  // namespace tether::profile
