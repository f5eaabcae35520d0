#include "daemon/runtime/stored_groups.h"

#include <atomic>

namespace tether::runtime {
namespace {

constexpr std::uint32_t kLargestAlwaysWhole = 1000;

}  // namespace

std::optional<LoadedGroup> StoredGroups::load(store::Reader& reader, core::GroupId id,
                                              const TaskChoice& choice) {
  if (whole_ && whole_->id() == id) return LoadedGroup{whole_};
  const std::optional<core::GroupRun> run = reader.load_run(id);
  if (!run) return std::nullopt;
  const bool wants_all = choice.count == UINT32_MAX && choice.name.empty();
  if (wants_all || !run->is_batch || !has_ended(run->state) ||
      run->counts.total() <= kLargestAlwaysWhole) {
    return load_whole(reader, id);
  }
  if (!load_head(reader, id)) return std::nullopt;

  const auto size = static_cast<core::TaskIndex>(part_->tasks.size());
  core::TaskRange places{std::min(choice.first, size), size};
  if (!choice.name.empty()) {
    const core::TaskSet named = part_->find_tasks(choice.name).value_or(core::TaskSet{});
    if (named.size() > 1) return load_whole(reader, id);
    places = {named.first(), named.limit()};
  } else if (!choice.notable_only) {
    places.end = places.begin + std::min(choice.count, places.size());
  }
  store::TaskRows rows = reader.load_tasks(id, places, choice.count, choice.notable_only);
  // The rows of a group that is removed meanwhile go after its own.
  if (!reader.find({.id = id})) return std::nullopt;
  if (!rows.empty() && rows.size() == choice.count) places.end = rows.back().first + 1;
  for (auto& [index, task] : rows) {
    part_->tasks[index] = std::move(task);
    tasks_of_part_.push_back(index);
  }
  return LoadedGroup{part_, places.end};
}

std::optional<LoadedGroup> StoredGroups::load_whole(store::Reader& reader, core::GroupId id) {
  std::optional<core::StoredGroup> stored = reader.load(id);
  if (!stored) return std::nullopt;
  const auto group = std::make_shared<const core::Group>(assemble(std::move(*stored)));
  if (has_ended(group->run.state)) whole_ = group;
  return LoadedGroup{group};
}

// Leaves the group in `part_`, with no task loaded and nobody else looking at it.
bool StoredGroups::load_head(store::Reader& reader, core::GroupId id) {
  const std::vector<core::TaskIndex> loaded = std::exchange(tasks_of_part_, {});
  if (part_ && part_->id() == id && part_.use_count() == 1) {
    std::atomic_thread_fence(std::memory_order_acquire);  // The loop has let go of it.
    for (const core::TaskIndex index : loaded) part_->tasks.forget(index);
    return true;
  }
  part_.reset();
  std::optional<core::StoredGroup> stored = reader.load_without_tasks(id);
  if (!stored) return false;
  part_ = std::make_shared<core::Group>(assemble_for_reading(std::move(*stored)));
  return true;
}

}  // namespace tether::runtime
