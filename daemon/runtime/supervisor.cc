#include "daemon/runtime/supervisor.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "common/gpus/devices.h"
#include "common/os/clock.h"
#include "common/os/memory.h"
#include "common/shell.h"
#include "daemon/runtime/loop/log.h"
#include "daemon/runtime/ports.h"

namespace tether::runtime {
namespace {

// The highest id that has a folder of logs; 0 if none has.
std::uint64_t highest_id_on_disk(const Layout& layout) {
  std::uint64_t highest = 0;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator{layout.groups_root(), ignored}) {
    highest = std::max<std::uint64_t>(highest,
                                      std::strtoull(entry.path().filename().c_str(), nullptr, 10));
  }
  return highest;
}

std::vector<core::AttemptKey> claimed_ahead(const Layout& layout, const core::Snapshot& snapshot) {
  std::vector<core::AttemptKey> claimed;
  for (const core::StoredGroup& group : snapshot.live_groups) {
    for (core::AttemptKey key{group.run.id, core::Role::stacks, 0,
                              group.run.stacks->job.attempt + 1};
         ::access(layout.record(key).c_str(), F_OK) == 0; ++key.attempt) {
      claimed.push_back(key);
    }
    if (!group.run.is_batch) continue;
    std::error_code ignored;
    for (const auto& entry :
         std::filesystem::directory_iterator{layout.group_folder(group.run.id), ignored}) {
      const std::uint64_t index = std::strtoull(entry.path().filename().c_str() + 1, nullptr, 10);
      const core::AttemptKey key{group.run.id, core::Role::task, index};
      if (layout.record(key) == entry.path().native()) claimed.push_back(key);
    }
  }
  return claimed;
}

// To SQLite an empty file is a new database.
std::string checked_database(const Layout& layout) {
  struct stat info {};
  if (::stat(layout.database().c_str(), &info) == 0 && info.st_size == 0 &&
      highest_id_on_disk(layout) > 0) {
    throw std::runtime_error{"the database " + layout.database() +
                             " is damaged (it is empty, though groups have run). It is left as it "
                             "is: restore a copy, or remove it to start with an empty history"};
  }
  return layout.database();
}

void check_access(const core::GroupRun& run, const Caller& caller) {
  if (caller.may_use(run.account)) return;
  throw core::Refusal{
      core::Refusal::Code::denied,
      fmt::format("group {} belongs to {}, and only its owner and admins may see or change it",
                  number(run.id), run.user.empty() ? "root" : run.user)};
}

}  // namespace

const core::Group& checked(const core::Group& group, const Caller& caller) {
  check_access(group.run, caller);
  return group;
}

Supervisor::Supervisor(Loop& loop, const Layout& layout, const Config& config)
    : loop_(loop),
      layout_(layout),
      cgroups_(config.cgroup),
      timers_{runtime::Timer{loop}, runtime::Timer{loop}, runtime::Timer{loop}},
      driver_(*this, {.limits = config.limits,
                      .address = layout.home.address(),
                      .scratch_root = layout.scratch_root(),
                      .program_folder = common::program_folder(),
                      .bash = common::find_bash(),
                      .gpus = config.gpus ? *config.gpus : common::find_gpus(),
                      .no_quotas = cgroups_.no_limits(),
                      .controllers = cgroups_.controllers()}),
      store_(loop, checked_database(layout)),
      diagnoser_(config.victim_patterns),
      keepers_(loop, layout, cgroups_, common::program_folder(), config.log_size, diagnoser_,
               [this](core::AttemptReport report) { on_report(std::move(report)); }),
      member_watch_(loop, [this](core::Event event) { step(std::move(event)); }),
      history_(loop, driver_.journal(), store_, layout, config.history,
               [this] {
                 std::set<core::GroupId> in_use = groups_.keys();
                 in_use.merge(owners_.groups());
                 return in_use;
               }),
      owners_(loop,
              [this](core::GroupId id) {
                forget_owner(id);
                step(core::OwnerDied{id});
              }),
      rank_search_(loop, [this](core::GroupId id) { step(core::RanksFound{id}); }) {}

void Supervisor::recover(Action done) {
  core::Snapshot snapshot = store_.snapshot();
  layout_.folder->depend_on(layout_.database());
  // The store may have lost its last commits, or be a new one or an older copy beside newer logs.
  snapshot.counters.group = std::max(snapshot.counters.group, highest_id_on_disk(layout_) + 1);
  if (!snapshot.live_groups.empty()) {
    log(LogLevel::info, fmt::format("taking over {} group(s)", snapshot.live_groups.size()));
  }
  std::vector<core::AttemptKey> claimed = claimed_ahead(layout_, snapshot);
  driver_.recover({std::move(snapshot), os::boot_id(), std::move(claimed)},
                  [this, done = std::move(done)] {
                    history_.prune_soon();
                    done();
                  });
}

void Supervisor::reconfigure(const Config& config) {
  diagnoser_ = diagnosis::Diagnoser{config.victim_patterns};
  keepers_.set_log_limit(config.log_size);
  history_.set_limits(config.history);
  step(core::Reconfigure{config.limits, config.gpus ? *config.gpus : common::find_gpus()});
}

void Supervisor::on_report(core::AttemptReport report) {
  const core::AttemptKey key = report.key;
  if (core::is_hook(key.role)) return hooks_.tell({}, &report);
  if (key.role == core::Role::profile) return profiles_.tell({}, &report);
  driver_.on_report(std::move(report));
  if (key.role == core::Role::task) groups_.tell(key.group, key.index);
}

void Supervisor::try_rmdir(const core::AttemptKey& key, const std::string& folder,
                           Action otherwise) {
  file_workers_.post([this, key, folder, otherwise = std::move(otherwise)] {
    const std::string path = layout_.pinned(folder);
    // While this is open, the disk need not free the folder's block, which may take it long.
    const common::Fd held{::open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
    const bool removed =
        ::rmdir(path.c_str()) == 0 || errno == ENOENT || layout_.folder->check_lost();
    loop_.post(removed ? [this, key] { keepers_.skip(key); } : otherwise);
  });
}

void Supervisor::perform(const core::Effect& effect) {
  std::visit([this](const auto& what) { carry_out(what); }, effect);
}

void Supervisor::carry_out(const core::WatchOwner& watch) {
  owners_.watch(watch, core().settings().limits.lease);
}

void Supervisor::carry_out(const core::AllocatePorts& request) {
  loop_.post([this, request] { step(allocate_ports(request, core())); });
}

void Supervisor::carry_out(const core::ReadMemory& request) {
  loop_.post([this, request] {
    const os::MemoryRoom room = os::memory_room().value_or(os::MemoryRoom{});
    step(core::MemoryRead{request.group, room.available, room.total});
  });
}

void Supervisor::carry_out(const core::Ended& ended) {
  if (const core::Group* group = core().find(ended.group)) ends_.tell({}, group);
}

void Supervisor::carry_out(const core::FoundStuck& found) {
  if (const core::Group* group = core().find(found.group)) stuck_.tell({}, group);
}

void Supervisor::carry_out(const core::Poll& poll) {
  keepers_.catch_up(poll.group, poll.task, [this, poll, asked_at = now().time] {
    step(core::Polled{poll.group, poll.task, asked_at});
  });
}

void Supervisor::carry_out(const core::ReadGuards& read) {
  if (const core::Member* member = core().find(read.member)) member_watch_.read_guards(*member);
}

void Supervisor::carry_out(const core::Notice& notice) {
  owners_.keep_notice(notice.group, notice.text);
  notices_.tell(notice.group, notice.text);
}

void Supervisor::carry_out(const core::MemberChanged& changed) {
  if (core().find(changed.member) == nullptr) member_watch_.forget(changed.member);
  members_.tell(changed.member);
}

void Supervisor::forget_owner(core::GroupId id) {
  if (owners_.forget(id)) history_.prune_soon();
}

void Supervisor::on_archived(const core::Group& group) {
  log(LogLevel::debug, fmt::format("{} {}", label(group), name_of(group.run.state)));
  if (!group.spec.hold_output) owners_.forget(group.id());
}

void Supervisor::on_submission_failed(core::GroupId id, const core::Refusal& error) {
  owners_.forget(id);
  submissions_.tell(id, error);
}

void Supervisor::on_stored() {
  history_.prune_soon();
  commits_.tell({});
}

void Supervisor::submit(Call& call, core::Submit request, std::vector<core::Target> after,
                        OnSubmitted done) {
  const std::string request_id = request.spec.request_id;
  for (core::Target& target : after) target.account = call.caller.account.id;
  const auto submission = std::make_shared<Submission>(
      Submission{std::move(request), std::move(after), std::move(done)});
  if (request_id.empty()) return admit(call, submission);
  // Asked in turn with the commits, so that a group cannot be missed on its way out of the core.
  store_.use(
      call, [request_id](store::Store& store) { return store.find_request(request_id); },
      [this, &call, submission](std::optional<core::GroupId> known) {
        if (known) return submission->done(*known);
        admit(call, submission);
      });
}

void Supervisor::admit(Call& call, const std::shared_ptr<Submission>& submission) {
  // A live group may end and leave the core while another is looked up, so the live ones come last.
  std::vector<core::Target>& after = submission->after;
  const auto stored = std::find_if(after.begin(), after.end(), [&](const core::Target& target) {
    return core().find(target) == nullptr;
  });
  if (stored != after.end()) {
    return with_run(call, *stored, [this, &call, submission, stored](const core::GroupRun& run) {
      *stored = {.id = run.id};
      if (has_ended(run.state)) {
        submission->request.after.push_back({run.id, run.state, run.name});
        submission->after.erase(stored);
      }
      admit(call, submission);
    });
  }
  for (const core::Target& target : after) {
    const core::GroupRun& run = checked(*core().find(target), call.caller).run;
    submission->request.after.push_back({run.id, run.state, run.name});
  }
  const core::GroupId id = step(std::move(submission->request)).group;
  call.keep(submissions_.add(id, call.guard([](const core::Refusal& error) {
    throw core::Refusal{error.code, std::string{"cannot store the group: "} + error.what()};
  })));
  journal().when_tried(call.guard([submission, id] { submission->done(id); }));
}

void Supervisor::with_group(Call& call, core::Target target,
                            const std::function<void(const core::Group&)>& use) {
  with_tasks(call, std::move(target), {},
             [use](const core::Group& group, core::TaskIndex) { use(group); });
}

void Supervisor::with_tasks(Call& call, core::Target target, const TaskChoice& choice,
                            const UseTasks& use) {
  target.account = call.caller.account.id;
  if (const core::Group* group = core().find(target)) {
    return use(checked(*group, call.caller), UINT32_MAX);
  }
  history_.load(call, target, choice, [this, &call, choice, use](const LoadedGroup& loaded) {
    const core::Group& stored = *loaded.group;
    if (has_ended(stored.run.state)) return use(checked(stored, call.caller), loaded.end);
    // It was submitted while we looked.
    with_tasks(call, {.id = stored.id()}, choice, use);
  });
}

void Supervisor::with_run(Call& call, core::Target target,
                          const std::function<void(const core::GroupRun&)>& use) {
  target.account = call.caller.account.id;
  if (const core::Group* group = core().find(target)) return use(checked(*group, call.caller).run);
  history_.load_run(call, target, [this, &call, use](const core::GroupRun& run) {
    if (!has_ended(run.state)) return with_run(call, {.id = run.id}, use);
    check_access(run, call.caller);
    use(run);
  });
}

void Supervisor::watch(
    Call& call, core::GroupId id,
    std::function<void(const core::Group&, std::optional<core::TaskIndex>)> on_change) {
  call.keep(submissions_.add(
      id, call.guard([id](const core::Refusal&) { throw core::Target{.id = id}.not_found(); })));
  call.keep(groups_.add(id, call.guard([this, id, on_change = std::move(on_change)](
                                           std::optional<core::TaskIndex> task) {
    if (const core::Group* group = core().find(id)) on_change(*group, task);
  })));
}

Hold Supervisor::watch_commits(Action on_commit) { return commits_.add({}, std::move(on_commit)); }

Hold Supervisor::watch_steps(Action on_step) { return steps_.add({}, std::move(on_step)); }

}  // namespace tether::runtime
