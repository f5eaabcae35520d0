// Works out which rank has written each line of a job's output, and how each rank has ended.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/diagnosis/excerpt.h"
#include "common/diagnosis/launchers.h"
#include "common/diagnosis/reading.h"

namespace tether::diagnosis {

// A rank. With no `rank`, it stands for lines that do not say whose they are.
struct Process {
  std::optional<Rank> rank;
  Lines lines;  // Without a launcher's.
  Symptom symptom;
  const Line* error_end = nullptr;  // The last line of the error in `symptom`.
  // That error ends a process. It is not one that may have been caught, nor a mere abort.
  bool is_error_fatal = false;
  bool is_error_quoted = false;  // It is known only from the launcher's summary.
  std::optional<Death> death;
  bool was_interrupted = false;  // Its last error is what a stop signal brings about.
};

// It points into an Excerpt.
struct Job {
  std::vector<Process> processes;  // The ranks in their order, and then the others.
  LauncherReport launchers;        // All together. Its `deaths` are those of no known rank.
  std::size_t rank_count = 0;      // Of `processes`.
  Rank world_size = 0;             // The job has at least so many ranks.
  bool has_launcher = false;       // One has reported on its processes.
  bool has_guessed_ranks = false;  // Some are worked out from ranks within a node.
  // The last error that does not count, because work went on after it.
  std::string survived_error;
};

// With `after_restarts`, only what follows each file's `restarted_at` is read.
Job read_job(const Excerpt& excerpt, const VictimTest& victims, bool after_restarts);

bool is_victim(const Process& process);
bool is_failure(const Death& death);
// A launcher has reported its failure, and no stop has brought that about.
bool has_died(const Process& process);
std::string how_it_ended(const Death& death);

// Goes by timestamps between files that have them, and otherwise by the order of reading.
bool comes_before(const Line& a, const Line& b);

}  // namespace tether::diagnosis
