#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/control/resubmitted.h"
#include "client/cli/commands/control/wait_ready.h"
#include "client/cli/commands/this_task.h"
#include "client/cli/foreground/foreground.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/spec/changed_files.h"
#include "client/files/options.h"

namespace tether::cli {
namespace {

void check_restart_usage(const Invocation& invocation) {
  const auto exclude = [&](const std::string& one, const std::string& other) {
    if (!invocation.has(one) || !invocation.has(other)) return;
    throw UsageError(invocation.label(one) + " and " + invocation.label(other) +
                     " exclude each other");
  };
  exclude("chain", "foreground");
  exclude("chain", "jobs");
  exclude("foreground", "wait-ready");
  for (const Option& option : OutputForm::with_options({})) {
    if (invocation.has(option.name) && !invocation.has("foreground")) {
      throw UsageError(invocation.label(option.name) + " needs --foreground");
    }
  }
  if (invocation.has("foreground") && invocation.operands.size() > 1) {
    throw UsageError("--foreground takes one target");
  }
}

RestartOptions restart_options(const Invocation& invocation) {
  const std::optional<files::FlagValue> jobs = invocation.value("jobs");
  return {.failed_only = invocation.has("failed"),
          .max_parallel = jobs ? files::job_count(*jobs) : 0};
}

void say_nothing_is_left(const Invocation& invocation, const GroupStatus& group) {
  if (invocation.has("quiet")) return;
  say(fmt::format("nothing to restart in {}: {}", group_label(group),
                  counted(group.counts.total, "task", "tasks") + ", " + counts_line(group.counts)));
}

// For `tether wait "$(tether restart …)"`.
void print_id(const Invocation& invocation, const Group& group) {
  if (!invocation.json()) print(fmt::format("{}\n", group.id()));
}

[[noreturn]] void restart_in_foreground(Invocation& invocation) {
  RestartOptions options = restart_options(invocation);
  const Client& client = invocation.client({.patience = Patience::after_first_answer});
  const bool says_notes = !invocation.has("quiet") && !invocation.json();
  const OutputForm form = OutputForm::from(invocation);
  const auto start = [&, says_notes](const SubmitOptions& how) {
    options.attached = how.attached;
    options.hold_output = how.hold_output;
    options.parent = how.parent;
    const Target target = client.target(invocation.operands[0]);
    const GroupStatus old = target.group().summary();
    options.join_streams = form.joins_streams(old.counts.total == 1);
    options.keep_output = how.keep_output;
    std::optional<Group> group = target.restart_if_needed(options);
    if (!group) {
      say_nothing_is_left(invocation, old);
      throw NothingToRun{};
    }
    if (says_notes) {
      say(fmt::format("group {} runs again as group {}, with {}", target.group().id(), group->id(),
                      counted(group->summary().counts.total, "task", "tasks")));
      say_if_files_changed(client, *group);
    }
    return std::move(*group);
  };
  run_in_foreground(client, {},
                    {.parent = enclosing_task(invocation),
                     .form = form,
                     .quiet = invocation.has("quiet"),
                     .json = invocation.json(),
                     .start = start});
}

// Adds what now runs in its place, if anything does, to `restarted`.
void restart_one(Invocation& invocation, const std::string& operand,
                 std::vector<Target>& restarted) {
  const RestartOptions options = restart_options(invocation);
  const Target target = invocation.client().target(operand);
  const std::optional<Group> group = target.restart_if_needed(options);
  invocation.confirm(group.value_or(target.group()));
  if (!group) {
    const GroupStatus status = target.group().summary();
    say_nothing_is_left(invocation, status);
    if (has_ended(status.state)) print_id(invocation, target.group());
    return;
  }
  if (group->id() == target.group().id()) return restarted.push_back(target);
  if (operand.find('/') != std::string::npos && !invocation.has("quiet")) {
    tell_of_resubmission(target.group(), *group);
  }
  print_id(invocation, *group);
  restarted.push_back(*group);
}

// Returns the new groups.
std::vector<Target> restart_with_followers(Invocation& invocation) {
  const Client& client = invocation.client();
  std::vector<GroupId> named;
  for (const std::string& operand : invocation.operands) {
    if (operand.find('/') != std::string::npos) throw UsageError("--chain takes whole groups");
    named.push_back(client.group(operand).id());
  }
  const std::vector<ChainLink> links =
      client.restart_chain(named, {.failed_only = invocation.has("failed")});
  const bool is_any_new =
      std::ranges::any_of(links, [](const ChainLink& link) { return link.new_id.has_value(); });
  std::vector<Target> restarted;
  for (const ChainLink& link : links) {
    const Group group = client.group(link.new_id.value_or(link.id));
    if (link.new_id) restarted.push_back(group);
    if (!invocation.has("quiet")) {
      say(link.new_id ? fmt::format("group {} runs again as group {}", link.id, group.id())
                      : fmt::format("group {} is left as it is: {}", link.id,
                                    to_string(group.summary().state)));
    }
    if (is_any_new && !link.new_id) continue;
    invocation.confirm(group);
    print_id(invocation, group);
  }
  return restarted;
}

int restart(Invocation& invocation) {
  check_restart_usage(invocation);
  if (invocation.has("foreground")) restart_in_foreground(invocation);
  std::vector<Target> restarted;
  int exit_code = 0;
  if (invocation.has("chain")) {
    restarted = restart_with_followers(invocation);
  } else {
    exit_code = invocation.for_each_operand(
        [&](const std::string& operand) { restart_one(invocation, operand, restarted); });
  }
  std::set<std::uint64_t> told;
  for (const Target& target : restarted) {
    if (!invocation.has("quiet") && told.insert(target.group().id()).second)
      say_if_files_changed(invocation.client(), target.group());
    const int outcome = wait_if_asked(invocation, target);
    if (exit_code == 0) exit_code = outcome;
  }
  return exit_code;
}

}  // namespace

Command restart_command() {
  return {
      .name = "restart",
      .summary = "Start a group or task again",
      .details =
          "In a live group the target is stopped and started again,\n"
          "which fails nothing. A group that has ended is submitted again, with the\n"
          "surroundings that it had, and the new id is printed. Items keep their numbers.\n"
          "If --failed finds nothing left, the exit code is 0. The options for output need\n"
          "--foreground.",
      .operands = {"TARGET...", 1, Operands::kMany},
      .options = OutputForm::with_options(
          {{"failed", 0, "", "Only the tasks that have ended and did not succeed"},
           {"chain", 0, "", "Also the groups that came --after it, directly or not"},
           {"jobs", 'j', "N", "Run at most N tasks at once in the new group"},
           {"foreground", 0, "", "Follow the new group, and exit, as `run` does"},
           {"quiet", 'q', "", "Print none of tether's own words but errors"},
           wait_ready_option()}),
      .examples = {{"tether restart dev/web", "Restart one service of a stack"},
                   {"tether restart --failed --foreground -j 2 7", "Finish a batch, two at a time"},
                   {"tether restart --chain build", "Run a failed step again, and all after it"}},
      .run = restart};
}

}  // namespace tether::cli
