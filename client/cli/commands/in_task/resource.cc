#include <fmt/format.h>
#include <charconv>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/this_task.h"
#include "client/cli/output/console.h"
#include "client/cli/output/json.h"
#include "client/cli/output/table.h"
#include "common/text.h"

namespace tether::cli {
namespace {

Cleanup cleanup_from(const Invocation& invocation) {
  Cleanup cleanup{.name = invocation.text("name").value_or(""),
                  .path = invocation.text("path").value_or(""),
                  .shm = invocation.text("shm").value_or(""),
                  .command = invocation.program,
                  .timeout = invocation.duration("timeout")};
  if (invocation.all("path").size() + invocation.all("shm").size() + !cleanup.command.empty() !=
      1) {
    throw UsageError("resource add needs exactly one of --path, --shm and a command after \"--\"");
  }
  if (cleanup.timeout && cleanup.command.empty()) throw UsageError("--timeout is for a command");
  return cleanup;
}

int add(Invocation& invocation) {
  const Cleanup cleanup = cleanup_from(invocation);
  std::optional<std::string> owner = invocation.text("group");
  const std::optional<detail::TaskIdentity> task = own_task(invocation);
  if (!owner && !task) throw UsageError("outside a task, resource add needs --group");
  // A task runs on while the daemon restarts, so it waits for the next daemon and does not fail.
  const Client& client =
      invocation.client(task ? ClientOptions{.patience = Patience::always} : ClientOptions{});
  const Target target = client.target(owner ? *owner : task->target());
  const ResourceStatus added = target.add_resource(cleanup);
  print(invocation.json() ? resource_json({target.group().id(), added})
                          : fmt::format("{}\n", added.id));
  return 0;
}

std::vector<Group> groups_to_list(Invocation& invocation) {
  const Client& client = invocation.client();
  if (!invocation.operands.empty()) return {client.group(invocation.operands[0])};
  if (const auto task = own_task(invocation)) return {client.group(task->group)};
  std::vector<Group> groups;
  for (const GroupStatus& live : client.list({.filter = GroupFilter::live})) {
    groups.push_back(client.group(live.id));
  }
  return groups;
}

int list_resources(Invocation& invocation) {
  std::vector<GroupResource> resources;
  for (const Group& group : groups_to_list(invocation)) {
    for (ResourceStatus& resource : group.status().resources) {
      resources.push_back({group.id(), std::move(resource)});
    }
  }
  if (invocation.json()) {
    print(resources_json(resources));
    return 0;
  }
  Table table;
  table.add({"ID", "GROUP", "NAME", "KIND", "STATE", "WHAT", "ERROR"});
  for (const auto& [group, resource] : resources) {
    table.add({std::to_string(resource.id), std::to_string(group), resource.name,
               std::string{to_string(resource.kind)}, std::string{to_string(resource.state)},
               resource.detail, resource.error});
  }
  print(table.render(stdout_width()));
  return 0;
}

std::uint64_t id_from(const std::string& word) {
  std::uint64_t id = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), id);
  if (error == std::errc{} && end == word.data() + word.size()) return id;
  throw UsageError(common::in_quotes(word) +
                   " is not the id of a resource; `tether resource list` shows them");
}

int release(Invocation& invocation) {
  for (const std::string& operand : invocation.operands) id_from(operand);
  const Client& client = invocation.client(
      own_task(invocation) ? ClientOptions{.patience = Patience::always} : ClientOptions{});
  return invocation.for_each_operand([&](const std::string& operand) {
    client.release_resource(id_from(operand), {.keep = invocation.has("keep")});
    if (invocation.json()) print(id_json(id_from(operand)));
  });
}

}  // namespace

Command resource_add_command() {
  return {.name = "resource add",
          .summary = "Have something cleaned up when a group ends, and print its id",
          .details =
              "Give one of --path, --shm and CMD. Clean-ups run newest first, once the group's\n"
              "processes are gone, however it ended. CMD runs in your environment and folder.",
          .takes_program = true,
          .program_is_optional = true,
          .options = {{"group", 0, "TARGET", "Whose it is (the task that this is run in)"},
                      {"name", 0, "NAME", "Name it (after what it is)"},
                      {"path", 0, "PATH", "Remove this file or folder"},
                      {"shm", 0, "NAME", "Unlink this POSIX shared memory"},
                      {"timeout", 0, "D", "Kill CMD after this long"}},
          .examples = {{"tether resource add --path /scratch/shards",
                        "Inside a task: remove a folder, even after a SIGKILL"},
                       {"tether resource add --group itest -- docker rm -f itest-db",
                        "Run a command when that group ends"}},
          .run = add};
}

Command resource_list_command() {
  return {.name = "resource list",
          .summary = "List a group's resources",
          .details = "Without GROUP: those of the group that this is run in, or of all live ones.",
          .operands = {"[GROUP]", 0, 1},
          .examples = {{"tether resource list train", "See what is still to be cleaned up"}},
          .run = list_resources};
}

Command resource_release_command() {
  return {.name = "resource release",
          .summary = "Run clean-ups now",
          .details = "Returns when they are over. Fine on what has been released already.",
          .operands = {"ID...", 1, Operands::kMany},
          .options = {{"keep", 0, "", "Withdraw them, in place of running them"}},
          .examples = {{"id=$(tether resource add --path out); make && tether resource release "
                        "--keep \"$id\"",
                        "Keep a folder only if the work succeeds"}},
          .run = release};
}

}  // namespace tether::cli
