#include "client/cli/commands/commands.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "client/cli/output/line_shaper.h"
#include "common/text.h"

namespace tether::cli {
namespace {

LogOptions log_options(const Invocation& invocation) {
  LogOptions options{.follow = invocation.has("follow")};
  if (const auto tail = invocation.number("tail", 0, UINT32_MAX))
    options.tail = static_cast<unsigned>(*tail);
  options.attempt = static_cast<unsigned>(invocation.number("attempt", 1, UINT32_MAX).value_or(0));
  if (invocation.has("stdout") && invocation.has("stderr")) {
    throw UsageError("--stdout and --stderr exclude each other; give neither to see both");
  }
  if (invocation.has("stdout")) options.stream = OutputStream::out;
  if (invocation.has("stderr")) options.stream = OutputStream::err;
  return options;
}

int logs(Invocation& invocation) {
  const LogOptions options = log_options(invocation);
  ShapeOptions shape = ShapeOptions::for_console();
  shape.raw = invocation.has("raw");
  shape.timestamps = invocation.has("timestamps");
  if (invocation.json()) shape.format = line_json;
  LineShaper shaper{std::move(shape),
                    [](OutputStream stream, std::string_view data) { print(data, stream); },
                    [](const LogChunk& chunk) { say(dropped_line(chunk)); }};
  invocation.whole_target().read_logs(options, [&](const LogBatch& batch) {
    for (const std::string& notice : batch.notices) say(common::printable(notice));
    shaper.feed(batch);
  });
  shaper.finish();
  return 0;
}

}  // namespace

Command logs_command() {
  return {.name = "logs",
          .summary = "Print the output of a group or task",
          .details = "TARGET is GROUP or GROUP/TASK. What a task wrote to stderr goes to stderr.",
          .operands = {"TARGET", 1, 1},
          .options = {{"follow", 'f', "", "Go on until it has ended"},
                      {"tail", 0, "N", "Begin with the last N lines of each task"},
                      {"stdout", 0, "", "Only what went to stdout"},
                      {"stderr", 0, "", "Only what went to stderr"},
                      {"timestamps", 0, "", "Begin each line with its time, in UTC"},
                      {"attempt", 0, "N", "Only this attempt"},
                      {"raw", 0, "", "Leave out the task names"},
                      this_node_option()},
          .examples = {{"tether logs -f --tail 20 train", "Watch a group"},
                       {"tether logs train/rank.2 --stderr", "Read one task's errors"}},
          .run = logs};
}

}  // namespace tether::cli
