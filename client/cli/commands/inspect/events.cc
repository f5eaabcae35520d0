#include <fmt/format.h>
#include <utility>

#include "client/cli/commands/commands.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "common/text.h"

namespace tether::cli {
namespace {

std::string event_line(const Event& event) {
  std::string line =
      fmt::format("{}  {}  {}{}  {}  {}", event.seq, local_time(event.time), event.group,
                  event.task.empty() ? "" : "/" + event.task, event.type, event.state);
  if (!event.message.empty()) line += ": " + event.message;
  return common::printable(line) + "\n";
}

int events(Invocation& invocation) {
  const std::optional<std::uint64_t> since = invocation.number("since", 0, INT64_MAX);
  const EventOptions options{.since = since.value_or(0), .follow = invocation.has("follow")};
  bool first = true;
  const auto show = [&](const EventBatch& batch) {
    if (std::exchange(first, false) && since && batch.oldest_seq > *since + 1) {
      say(fmt::format("the history begins at event {}; those from {} up to it have been forgotten",
                      batch.oldest_seq, *since + 1));
    }
    std::string text;
    for (const Event& event : batch.events)
      text += invocation.json() ? event_json(event) : event_line(event);
    print(text);
  };
  if (invocation.operands.empty()) {
    invocation.client().read_events(options, show);
  } else {
    invocation.client().group(invocation.operands[0]).read_events(options, show);
  }
  return 0;
}

}  // namespace

Command events_command() {
  return {.name = "events",
          .summary = "Print what has happened, to one group or to all",
          .operands = {"[GROUP]", 0, 1},
          .options = {{"follow", 'f', "", "Go on until the group has ended, or for ever"},
                      {"since", 0, "SEQ", "Only events whose number is greater"}},
          .examples = {{"tether events train", "See a group's story"},
                       {"tether events -f --json --since 120",
                        "Feed a program, from where it left off"}},
          .run = events};
}

}  // namespace tether::cli
