// The options with which `run` and `logs` are told how to put the output of tasks together.
#pragma once

#include <vector>

#include "client/cli/args/command.h"
#include "client/cli/output/line_shaper.h"
#include "tether/logs.h"
#include "tether/spec.h"

namespace tether::cli {

struct OutputForm {
  bool raw = false;
  bool no_names = false;
  LogGrouping grouping = LogGrouping::none;

  // Throws UsageError.
  static OutputForm from(const Arguments& arguments);
  // `others`, and then the options that from() reads.
  static std::vector<Option> with_options(std::vector<Option> others);

  bool is_grouped() const { return grouping != LogGrouping::none; }
  // For this process's stdout and stderr.
  ShapeOptions shape() const;
  // Whether the tasks of `spec` are to have one pipe for stdout and stderr. Only that keeps the
  // order of their writes, and it costs the logs the difference between the two.
  bool joins_streams(const GroupSpec& spec, bool has_more_items) const;
  bool joins_streams(bool is_one_task) const;
};

}  // namespace tether::cli
