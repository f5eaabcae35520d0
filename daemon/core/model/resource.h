#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "daemon/core/model/spec.h"
#include "daemon/core/model/task.h"

namespace tether::core {

enum class ResourceState : std::uint8_t {
  held = 1,
  releasing = 2,
  released = 3,
  failed = 4,
  kept = 5,
};

inline bool has_ended(ResourceState state) { return state >= ResourceState::released; }

// Something that is cleaned up when its group ends.
struct Resource : ResourceSpec {
  ResourceId id{};
  bool is_scratch = false;
  bool is_declared = false;       // By the group's spec.
  std::optional<TaskIndex> task;  // It is cleaned up before this task restarts, too.
  std::optional<MemberId> member;
  std::optional<Surroundings> surroundings;
  std::string request_id;
  ResourceState state = ResourceState::held;
  std::string error;
  HelperJob cleanup;

  bool outlasts_restarts() const { return is_scratch || is_declared; }
};

struct GroupResources {
  std::map<ResourceId, Resource> all;
  // These three have only the resources that have not ended.
  std::map<std::string, ResourceId> by_name;
  std::map<std::string, ResourceId> by_request;
  std::set<std::pair<TaskIndex, ResourceId>> by_task;
  std::deque<ResourceId> ended;  // The oldest first.
};

// Its path, its shared memory's name or its command, shortened.
std::string detail_of(const ResourceSpec& resource);

}  // namespace tether::core
