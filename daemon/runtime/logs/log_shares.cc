#include "daemon/runtime/logs/log_shares.h"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <numeric>

#include "daemon/keeper/formats/log_format.h"
#include "daemon/keeper/formats/log_pack.h"
#include "daemon/keeper/formats/record.h"
#include "daemon/runtime/logs/attempt_pruner.h"
#include "daemon/runtime/loop/errand.h"

namespace tether::runtime {
namespace {

constexpr auto kReviewDelay = std::chrono::milliseconds{100};

// Down to one of eight steps for each doubling, so that keepers are not told of every small change.
std::uint64_t rounded_down(std::uint64_t limit) {
  const std::uint64_t step = std::max<std::uint64_t>(std::bit_floor(limit) / 8, 1);
  return limit / step * step;
}

// The attempts in a group's folder, by what is on the disk.
std::vector<LogSize> logs_on_disk(const Layout& layout, core::GroupId id) {
  std::map<core::AttemptKey, std::uint64_t> sizes;
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator{layout.group_folder(id), error}) {
    const auto key =
        Layout::attempt_at_socket(std::to_string(number(id)) + file.path().stem().native());
    const std::uint64_t size = file.file_size(error);
    if (key && file.path().has_extension() && !error) sizes[*key] += size;
  }
  std::vector<LogSize> logs;
  for (const auto& [key, bytes] : sizes) {
    const std::optional<keeper::Report> record = keeper::read_record(layout.record(key));
    logs.push_back({key, bytes, !record || record->gone()});
  }
  return logs;
}

}  // namespace

std::uint64_t fair_limit(std::vector<std::uint64_t> sizes, std::uint64_t room) {
  if (sizes.empty()) return room;
  std::ranges::sort(sizes);
  for (std::size_t i = 0; i < sizes.size(); room -= sizes[i++]) {
    if (const std::uint64_t each = room / (sizes.size() - i); sizes[i] > each) return each;
  }
  return sizes.back() + room / sizes.size();
}

LogShares::LogShares(Supervisor& supervisor, std::uint64_t share)
    : supervisor_(supervisor), share_(share), timer_(supervisor.loop()) {
  watches_ = {
      supervisor.keepers().watch_logs([this](const LogSize& log) { note(log); }),
      supervisor.watch_ends([this](const core::Group* group) { on_group_end(group->id()); })};
  for (const auto& [id, group] : supervisor.core().groups()) {
    if (owner_of(id) != nullptr) find_old_logs(id);
  }
}

void LogShares::set_share(std::uint64_t share) {
  share_ = share;
  review_soon();
}

void LogShares::forget(const core::AttemptKey& key) {
  if (User* user = owner_of(key.group)) user->drop_ended(key);
}

void LogShares::User::drop_ended(core::AttemptKey key) {
  if (const auto dropped = ended.extract(key)) {
    ended_by_size.erase({dropped.mapped(), key});
    ended_bytes -= dropped.mapped();
  }
}

LogShares::User* LogShares::owner_of(core::GroupId id) {
  const core::Group* group = supervisor_.core().find(id);
  if (group == nullptr || has_ended(group->run.state) || group->spec.account.is_daemons_own())
    return nullptr;
  return &users_[group->run.account];
}

void LogShares::find_old_logs(core::GroupId id) {
  offload(
      supervisor_.loop(), supervisor_.file_workers(),
      [&layout = supervisor_.layout(), id] { return logs_on_disk(layout, id); },
      [this, id](std::vector<LogSize> logs) {
        const User* user = owner_of(id);
        if (user == nullptr) return;
        // What a keeper has reported meanwhile is newer.
        for (LogSize& log : logs) {
          log.is_final = log.is_final || !supervisor_.keepers().has(log.key);
          if (!user->running.contains(log.key) && !user->ended.contains(log.key)) note(log);
        }
      });
}

void LogShares::note(const LogSize& log) {
  User* user = core::is_hook(log.key.role) ? nullptr : owner_of(log.key.group);
  if (user == nullptr) return;
  if (!log.is_final) {
    user->running[log.key].bytes = log.disk_bytes;
  } else {
    user->running.erase(log.key);
    user->drop_ended(log.key);
    // A short log may go into a pack, from which it cannot be deleted. `users.tasks` bounds those.
    if (log.disk_bytes > keeper::kLargestPackedLog) {
      user->ended.emplace(log.key, log.disk_bytes);
      user->ended_by_size.emplace(log.disk_bytes, log.key);
      user->ended_bytes += log.disk_bytes;
    }
  }
  review_soon();
}

// From now on its logs count towards the size of the history.
void LogShares::on_group_end(core::GroupId id) {
  const core::AttemptKey first{id, core::Role::task, 0, 0};
  const core::AttemptKey beyond{core::GroupId{number(id) + 1}, core::Role::task, 0, 0};
  for (auto& [account, user] : users_) {
    user.running.erase(user.running.lower_bound(first), user.running.lower_bound(beyond));
    for (auto log = user.ended.lower_bound(first);
         log != user.ended.end() && log->first < beyond;) {
      user.drop_ended((log++)->first);
    }
  }
  review_soon();
}

void LogShares::review_soon() {
  if (users_.empty() || timer_.due()) return;
  timer_.start(kReviewDelay, [this] {
    for (auto& [account, user] : users_) review(user);
  });
}

void LogShares::review(User& user) {
  std::vector<std::uint64_t> sizes;
  for (const auto& [key, log] : user.running) sizes.push_back(log.bytes);
  // The running ones may stop growing a little short of the share.
  const std::uint64_t wanted = std::reduce(sizes.begin(), sizes.end()) + share_ / 4;
  while (user.ended_bytes > share_ / 2 && user.ended_bytes + wanted > share_) {
    const core::AttemptKey key = user.ended_by_size.rbegin()->second;
    user.drop_ended(key);
    supervisor_.history().deleter().post(
        [record = supervisor_.layout().record(key)] { remove_log(record); });
  }
  const std::uint64_t limit =
      std::clamp(rounded_down(fair_limit(std::move(sizes), share_ - user.ended_bytes)),
                 keeper::kSmallestLogLimit, supervisor_.keepers().log_limit());
  for (auto& [key, log] : user.running) {
    if (std::exchange(log.limit, limit) != limit) supervisor_.keepers().limit_log(key, limit);
  }
}

}  // namespace tether::runtime
