#include <fmt/format.h>

#include <algorithm>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/inspect/merged_logs.h"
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

// Returns the exit code.
int read_several(Invocation& invocation, const LogOptions& options, const LogHandler& handler) {
  if (invocation.operands.size() > kMostLogTargets) {
    throw UsageError(fmt::format("logs takes at most {} targets", kMostLogTargets));
  }
  std::vector<LogSource> sources;
  int exit_code = invocation.for_each_operand([&](const std::string& operand) {
    const Target target = invocation.client().target(operand);
    sources.push_back({invocation.has("this-node") ? target : target.on_all_nodes(),
                       operand.substr(0, operand.find('/')) + "/"});
  });
  if (std::ranges::all_of(sources, [&](const LogSource& source) {
        return source.target.group().id() == sources.front().target.group().id();
      })) {
    for (LogSource& source : sources) source.prefix.clear();
  }
  read_merged_logs(sources, options, handler, [&](const Error& error) {
    say(error.what());
    if (exit_code == 0) exit_code = exit_code_for(error);
  });
  return exit_code;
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
  const auto show = [&](const LogBatch& batch) {
    for (const std::string& notice : batch.notices) say(common::printable(notice));
    shaper.feed(batch);
  };
  int exit_code = 0;
  if (invocation.operands.size() > 1) {
    exit_code = read_several(invocation, options, show);
  } else {
    invocation.whole_target().read_logs(options, show);
  }
  shaper.finish();
  return exit_code;
}

}  // namespace

Command logs_command() {
  return {.name = "logs",
          .summary = "Print the output of groups or tasks",
          .details = "TARGET is GROUP or GROUP/TASK. What a task wrote to stderr goes to stderr.",
          .operands = {"TARGET...", 1, Operands::kMany},
          .options = {{"follow", 'f', "", "Go on until it has ended"},
                      {"tail", 0, "N", "Begin with the last N lines of each task"},
                      {"stdout", 0, "", "Only what went to stdout"},
                      {"stderr", 0, "", "Only what went to stderr"},
                      {"timestamps", 0, "", "Begin each line with its time, in UTC"},
                      {"attempt", 0, "N", "Only this attempt"},
                      {"raw", 0, "", "Leave out the task names"},
                      this_node_option()},
          .examples = {{"tether logs -f --tail 20 train", "Watch a group"},
                       {"tether logs train/rank.2 --stderr", "Read one task's errors"},
                       {"tether logs -f dev/web dev/worker", "Watch two services"}},
          .run = logs};
}

}  // namespace tether::cli
