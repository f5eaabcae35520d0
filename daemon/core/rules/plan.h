// Works out what `apply` and `scale` must do to a live group.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "daemon/core/model/group.h"

namespace tether::core {

// What is to be done with one TaskSpec.
struct StageChange {
  enum class Kind : std::uint8_t {
    add,      // `spec` is new, and there is no `stage`.
    remove,   // There is no `spec`.
    replace,  // Both of those, since the tasks of `spec` are not of the same sort.
    change,   // The stage takes `spec`, and all its tasks start again.
    resize,   // It takes `spec`, which differs only in its number of replicas.
    revive,   // As `resize`, if it differs at all, and the tasks that have ended start again.
  };

  Kind kind = Kind::add;
  std::size_t stage = 0;
  TaskSpec spec;
  PlannedChange shown;
};

// The stages, each after all that it needs.
std::vector<std::size_t> dependency_order(const Group& group);

// The rest throw Refusal for a change that a live group cannot take.

// What brings the tasks of `live` to those of `draft`: the removals, dependents first, and then the
// rest, dependents last.
std::vector<StageChange> plan_tasks(const Group& live, const Group& draft, bool keep_others);

// The settings of the whole group that differ, by their keys in a group file.
std::vector<std::string> changed_settings(const Group& live, const GroupSpec& wanted);

// Whether the two differ in more than what a shell passes on.
bool differ(const Surroundings& a, const Surroundings& b);

// Empty if the task has so many replicas already.
std::vector<StageChange> plan_scale(const Group& live, const std::string& task,
                                    std::uint32_t replicas);

}  // namespace tether::core
