#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/sharing/known_queue.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "common/shell.h"
#include "common/text.h"

namespace tether::cli {
namespace {

// Which of the ended groups the options ask for.
class GroupChoice {
 public:
  explicit GroupChoice(const Invocation& invocation)
      : queue_(invocation.text("queue").value_or("")),
        age_(invocation.duration("older-than")),
        all_users_(invocation.has("all-users")) {
    for (const std::string& list : invocation.all("state")) {
      for (const std::string& word : common::split(list, ',')) add_state(word);
    }
  }

  bool is_given() const { return !queue_.empty() || age_ || !states_.empty(); }

  // Oldest first.
  std::vector<GroupStatus> find(const Client& client) const {
    const DaemonStatus daemon = client.start_daemon();
    if (all_users_ && !daemon.caller_is_admin) {
      throw Error(ErrorCode::permission_denied, "only an admin may remove the groups of all users");
    }
    std::vector<GroupStatus> groups = client.list({.filter = GroupFilter::ended, .queue = queue_});
    if (groups.empty() && !queue_.empty()) known_queue(client, queue_);
    const Time now = std::chrono::system_clock::now();
    std::erase_if(groups, [&](const GroupStatus& group) {
      return !(all_users_ || is_callers(group, daemon)) || !matches(group, now);
    });
    std::ranges::reverse(groups);
    return groups;
  }

 private:
  void add_state(const std::string& word) {
    bool is_known = false;
    for (const GroupState state :
         {GroupState::succeeded, GroupState::failed, GroupState::interrupted}) {
      if (word != to_string(state) && word != "ended") continue;
      states_.insert(state);
      is_known = true;
    }
    if (is_known) return;
    throw UsageError(fmt::format("--state: {} is none of succeeded, failed, interrupted and ended",
                                 common::in_quotes(word)));
  }

  // A group from before the daemon served several users has no user, and is root's.
  static bool is_callers(const GroupStatus& group, const DaemonStatus& daemon) {
    if (!daemon.multi_user) return true;
    return !group.restricted && (group.user.empty() ? "root" : group.user) == daemon.caller;
  }

  bool matches(const GroupStatus& group, Time now) const {
    return (states_.empty() || states_.contains(group.state)) &&
           (!age_ || (group.ended_at && *group.ended_at + *age_ <= now));
  }

  std::string queue_;
  std::optional<Duration> age_;
  bool all_users_;
  std::set<GroupState> states_;
};

// False if somebody else has just removed it.
bool remove_if_there(const Group& group) {
  try {
    group.remove();
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::not_found) throw;
    return false;
  }
}

int remove_chosen(Invocation& invocation, const GroupChoice& choice) {
  const Client& client = invocation.client();
  const bool is_dry_run = invocation.has("dry-run");
  std::size_t count = 0;
  for (const GroupStatus& status : choice.find(client)) {
    const Group group = client.group(status.id);
    if (!is_dry_run && !remove_if_there(group)) continue;
    ++count;
    invocation.confirm(group);
    if (is_dry_run && !invocation.json()) {
      print(fmt::format("{}: {}\n", outcome_line(status),
                        common::printable(common::command_line(status.command))));
    }
  }
  if (!invocation.json()) {
    say((is_dry_run ? "would remove " : "removed ") + counted(count, "group", "groups"));
  }
  return 0;
}

int remove_groups(Invocation& invocation) {
  const GroupChoice choice{invocation};
  if (choice.is_given() != invocation.operands.empty()) {
    throw UsageError(choice.is_given() ? "rm takes groups or options that choose them, not both"
                                       : "rm needs GROUP..., or --state, --older-than or --queue");
  }
  if (choice.is_given()) return remove_chosen(invocation, choice);
  for (const std::string option : {"dry-run", "all-users"}) {
    if (invocation.has(option)) {
      throw UsageError("--" + option + " goes with --state, --older-than or --queue");
    }
  }
  const Client& client = invocation.client();
  return invocation.for_each_operand([&](const std::string& operand) {
    const Group group = client.group(operand);
    group.remove();
    invocation.confirm(group);
  });
}

}  // namespace

Command rm_command() {
  return {
      .name = "rm",
      .summary = "Forget groups that have ended, and delete their logs",
      .details =
          "In place of GROUP, options can choose those of your ended groups that match them all. "
          "What --log-dir wrote stays. Large logs are deleted in the background; if the daemon "
          "is stopped meanwhile, the next one deletes the rest.",
      .operands = {"[GROUP...]", 0, Operands::kMany},
      .options = {{"state", 0, "STATE", "succeeded, failed, interrupted or ended; may be repeated"},
                  {"older-than", 0, "D", "Those that ended at least this long ago"},
                  {"queue", 0, "NAME", "Those of this queue"},
                  {"all-users", 0, "", "For an admin: those of all users"},
                  {"dry-run", 0, "", "Only list what those options choose"}},
      .examples = {{"tether rm 7 8", "Forget two groups"},
                   {"tether rm --state succeeded --queue night", "Leave only what went wrong"},
                   {"tether rm --older-than 7d", "Keep a week"}},
      .run = remove_groups};
}

}  // namespace tether::cli
