#pragma once

#include <map>
#include <string>
#include <utility>

#include "daemon/core/model/group.h"
#include "daemon/core/model/target.h"

namespace tether::core {

// The groups that are in the core, from their submission until they are archived. Only the
// lifecycle has this as other than const.
class Groups {
 public:
  const std::map<GroupId, Group>& all() const { return all_; }
  std::map<GroupId, Group>& all() { return all_; }

  // Null if there is none.
  const Group* find(GroupId id) const;
  Group* find(GroupId id) { return const_cast<Group*>(std::as_const(*this).find(id)); }
  const Group* find(const Target& target) const;
  const Group* find_request(const std::string& request_id) const;
  // Throws Refusal if there is none.
  const Group& get(GroupId id) const;
  Group& get(GroupId id) { return const_cast<Group&>(std::as_const(*this).get(id)); }

  Group& insert(Group group);
  void erase(GroupId id);

 private:
  std::map<GroupId, Group> all_;
  std::map<std::pair<std::uint32_t, std::string>, GroupId> by_name_;  // By account; the newest.
  std::map<std::string, GroupId> by_request_;
};

}  // namespace tether::core
