#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/inspect/merged_logs.h"
#include "client/cli/foreground/output_form.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "client/cli/output/line_shaper.h"
#include "client/cli/shape/alarm.h"
#include "common/parse_number.h"
#include "common/text.h"

namespace tether::cli {
namespace {

void choose_attempts(const std::string& word, LogOptions& options) {
  options.all_attempts = word == "all";
  options.attempt = common::parse_number<unsigned>(word).value_or(0);
  if (options.attempt == 0 && !options.all_attempts) {
    throw UsageError("--attempt: " + common::in_quotes(word) +
                     " is neither a number from 1 nor \"all\"");
  }
}

LogOptions log_options(const Invocation& invocation, const OutputForm& form) {
  LogOptions options{.follow = invocation.has("follow"), .grouping = form.grouping, .hints = true};
  if (const auto tail = invocation.number("tail", 0, UINT32_MAX))
    options.tail = static_cast<unsigned>(*tail);
  if (const auto attempt = invocation.text("attempt")) choose_attempts(*attempt, options);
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

ShapeOptions log_shape(const Invocation& invocation, const OutputForm& form) {
  ShapeOptions shape = form.shape();
  shape.timestamps = invocation.has("timestamps");
  shape.merges_streams = is_one_destination() && (!form.raw || form.is_grouped());
  shape.is_live = invocation.has("follow") && !form.is_grouped();
  if (invocation.json()) shape.format = line_json;
  return shape;
}

// Prints output, and on stderr what there is to say about it.
class LogPrinter {
 public:
  LogPrinter(const LogOptions& options, const ShapeOptions& shape)
      : follows_(options.follow),
        marks_attempts_(options.all_attempts && !shape.raw && !shape.format),
        shaper_(
            shape, [](OutputStream stream, std::string_view data) { print(data, stream); },
            [this](const LogChunk& chunk) {
              has_gaps_ = true;
              say(dropped_line(chunk));
            }) {}

  void show(const LogBatch& batch) {
    bars_.guard([&] {
      for (const std::string& notice : batch.notices) say(notice);
      hints_.insert(hints_.end(), batch.hints.begin(), batch.hints.end());
      // Otherwise they come last, where they cannot scroll away.
      if (follows_) say_hints();
      marks_attempts_ ? feed_with_marks(batch) : shaper_.feed(batch);
    });
  }

  void finish() {
    bars_.guard([&] {
      shaper_.finish();
      say_hints();
    });
  }

  bool has_gaps() const { return has_gaps_; }

 private:
  void say_hints() {
    if (!hints_.empty()) shaper_.end_passed_line(OutputStream::err);
    for (const std::string& hint : std::exchange(hints_, {})) say(hint);
  }

  void feed_with_marks(const LogBatch& batch) {
    LogBatch part{.task_count = batch.task_count, .may_grow = batch.may_grow};
    for (const LogChunk& chunk : batch.chunks) {
      if (chunk.attempt > 1 && !chunk.data.empty() && marked_[chunk.task_index] < chunk.attempt) {
        marked_[chunk.task_index] = chunk.attempt;
        shaper_.feed(part);
        part.chunks.clear();
        shaper_.end_passed_line(OutputStream::out);
        shaper_.end_passed_line(OutputStream::err);
        say(fmt::format("attempt {} of {} begins here", chunk.attempt, chunk.task));
      }
      part.chunks.push_back(chunk);
    }
    shaper_.feed(part);
  }

  const bool follows_;
  const bool marks_attempts_;
  LineShaper shaper_;
  std::map<unsigned, unsigned> marked_;  // For a task's index, the latest attempt that was.
  std::vector<std::string> hints_;
  bool has_gaps_ = false;
  Alarm bars_{[this] { return follows_ ? shaper_.bars_due() : std::nullopt; },
              [this] { shaper_.pass_bars(); }};
};

int logs(Invocation& invocation) {
  const OutputForm form = OutputForm::from(invocation);
  const LogOptions options = log_options(invocation, form);
  LogPrinter printer{options, log_shape(invocation, form)};
  const auto show = [&](const LogBatch& batch) { printer.show(batch); };
  int exit_code = 0;
  if (invocation.operands.size() > 1) {
    exit_code = read_several(invocation, options, show);
  } else {
    invocation.whole_target().read_logs(options, show);
  }
  printer.finish();
  // Whoever asks for whole output must not take less for it.
  return exit_code == 0 && form.is_grouped() && printer.has_gaps() ? kExitFailed : exit_code;
}

}  // namespace

Command logs_command() {
  return {.name = "logs",
          .summary = "Print the output of groups or tasks",
          .details = "What a task wrote to stderr goes to stderr.",
          .operands = {"TARGET...", 1, Operands::kMany},
          .options = OutputForm::with_options(
              {{"follow", 'f', "", "Go on until it has ended"},
               {"tail", 0, "N", "Begin with the last N lines of each task"},
               {"stdout", 0, "", "Only what went to stdout"},
               {"stderr", 0, "", "Only what went to stderr"},
               {"timestamps", 0, "", "Begin each line with its time, in UTC"},
               {"attempt", 0, "N|all", "This attempt, or all, in place of the latest"},
               this_node_option()}),
          .examples = {{"tether logs -f --tail 20 train", "Watch a group"},
                       {"tether logs train/rank.2 --stderr", "Read one task's errors"},
                       {"tether logs -f dev/web dev/worker", "Watch two services"},
                       {"tether logs --keep-order 7 > all.csv", "Collect the results of a batch"}},
          .run = logs};
}

}  // namespace tether::cli
