// Reads what launchers and schedulers say about the processes that they have started.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/diagnosis/lines.h"

namespace tether::diagnosis {

// A process that has failed, as its launcher reports it.
struct Death {
  std::string_view launcher;  // "torchrun".
  const Line* line = nullptr;
  std::optional<Rank> rank;
  std::optional<int> exit_code;
  std::optional<int> signal;
  std::string host;
  int pid = 0;
  bool is_local_rank = false;  // `rank` counts only the ranks of its node.
  bool is_first = false;       // The launcher noticed it before any other.
  bool was_stopped = false;    // The launcher killed it, after another had failed.
  bool out_of_memory = false;
  std::vector<Line> traceback;  // That torchrun quotes, if the rank's main function has @record.
};

// The whole job was ended from outside, or tether has given its own verdict.
struct OutsideStop {
  const Line* line = nullptr;
  Fault fault = Fault::interrupt;
  std::string message;
  std::string host;
  std::optional<Rank> rank;
  bool has_reason = false;  // It is not merely a signal, which a failure elsewhere may have caused.
};

struct LauncherReport {
  std::vector<Death> deaths;
  std::optional<OutsideStop> stop;
  std::optional<OutsideStop> verdict;  // From tether's summary.
  const Line* first_line = nullptr;    // The first in which a launcher speaks of the end.
  const Line* oom_kill = nullptr;      // Slurm has counted a kill for lack of memory.
  std::size_t unnamed_stopped = 0;     // It has stopped so many ranks without saying which.
  Rank world_size = 0;                 // 0 if the lines do not say.
};

// `lines` are one Writer's.
LauncherReport read_launcher_report(const Lines& lines);

bool is_from_launcher(std::string_view line);
// Whether the line is from a launcher that starts the ranks of one node, such as torchrun.
bool is_from_node_launcher(std::string_view line);
// Whether the error is the launcher's own way of saying that a rank has failed.
bool is_launchers_error(std::string_view message);
// Whether the line says that the job has failed or was stopped. It may yet be started again.
bool ends_an_attempt(std::string_view line);

// The numbers in a list such as "0-2,5" or "1, 4".
std::vector<Rank> ranks_in(std::string_view list);

}  // namespace tether::diagnosis
