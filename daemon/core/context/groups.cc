#include "daemon/core/context/groups.h"

namespace tether::core {
namespace {

template <typename Key>
void erase_if_for(std::map<Key, GroupId>& index, const Key& key, GroupId id) {
  if (const auto entry = index.find(key); entry != index.end() && entry->second == id) {
    index.erase(entry);
  }
}

}  // namespace

const Group* Groups::find(GroupId id) const {
  const auto found = all_.find(id);
  return found != all_.end() ? &found->second : nullptr;
}

const Group* Groups::find(const Target& target) const {
  if (target.id) return find(*target.id);
  const auto named = by_name_.find({target.account, target.name});
  return named != by_name_.end() ? find(named->second) : nullptr;
}

const Group* Groups::find_request(const std::string& request_id) const {
  const auto known = by_request_.find(request_id);
  return known != by_request_.end() ? find(known->second) : nullptr;
}

const Group& Groups::get(GroupId id) const {
  const Group* found = find(id);
  if (found == nullptr) throw Target{.id = id}.not_found();
  return *found;
}

Group& Groups::insert(Group group) {
  const GroupId id = group.id();
  if (!group.spec.name.empty()) by_name_[{group.run.account, group.spec.name}] = id;
  if (!group.spec.request_id.empty()) by_request_[group.spec.request_id] = id;
  return all_.emplace(id, std::move(group)).first->second;
}

void Groups::erase(GroupId id) {
  const Group& group = all_.at(id);
  erase_if_for(by_name_, {group.run.account, group.spec.name}, id);
  erase_if_for(by_request_, group.spec.request_id, id);
  all_.erase(id);
}

}  // namespace tether::core
