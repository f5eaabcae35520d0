// Every decision that the daemon makes, as a state machine with no I/O, clock or thread.
// docs/design.md has a map of its parts.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/model/changes.h"
#include "daemon/core/model/effects.h"
#include "daemon/core/model/events.h"
#include "daemon/core/model/settings.h"
#include "daemon/core/rules/lock_table.h"

namespace tether::core {

class Router;

struct Step {
  std::vector<Effect> effects;
  Answer answer;
};

class Core {
 public:
  explicit Core(Settings settings);
  ~Core();

  // Throws Refusal for a request that cannot be met, before it has changed anything.
  Step step(Event event, Now now);

  // What has changed since the last call, for the store.
  bool has_changes() const;
  Changes take_changes();

  // When the next Tick is due.
  std::optional<Time> next_deadline() const;

  // Groups stay here from Submit until Archived. The pointers last until the next step.
  const Group* find(GroupId id) const;
  const Group* find(const Target& target) const;
  const std::map<GroupId, Group>& groups() const;
  std::size_t live_groups() const;
  bool is_port_taken(int port) const;
  const Member* find(MemberId id) const;
  const Member* find_member(const std::string& request_id) const;
  std::size_t members() const;
  const Group* group_of(ResourceId id) const;
  const LockTable& locks() const;
  const std::map<std::string, Queue>& queues() const;
  const Settings& settings() const;

 private:
  std::unique_ptr<Router> router_;
};

}  // namespace tether::core
