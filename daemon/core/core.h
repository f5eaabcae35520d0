// Every decision that the daemon makes, as a state machine with no I/O, clock or thread.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/changes.h"
#include "daemon/core/effects.h"
#include "daemon/core/events.h"
#include "daemon/core/lock_table.h"
#include "daemon/core/settings.h"

namespace tether::core {

struct State;

// What a request came to. The client is told once the changes are committed.
struct Answer {
  GroupId group{};
  std::string task;  // For AddTask.
  MemberId member{};
  std::optional<ResourceId> resource;  // None if it was released long ago.
  std::uint32_t chore = 0;
};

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
  std::unique_ptr<State> state_;
};

}  // namespace tether::core
