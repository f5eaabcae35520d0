// Names the cause of a job's failure from the output of all its ranks. docs/root-cause.md gives the
// rules. The daemon uses it for a task with a launcher in it, and `tether why --logs` for old logs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/diagnosis/excerpt.h"

namespace tether::diagnosis {

class VictimTest;

struct RankEnd {
  Rank rank = 0;
  bool is_victim = false;
  std::string error;  // Empty if it has not failed, for all that the output says.
};

// An error, or a launcher's report.
struct Moment {
  std::uint32_t file = 0;  // Among those of the Excerpt.
  std::uint64_t line = 0;
  WallTime at;
  std::optional<Rank> rank;
  std::string what;
};

struct Blame {
  // Its `fault` is set. It is a victim's if the culprit may as well be outside of this output.
  std::optional<Symptom> cause;
  std::optional<int> exit_code;  // The culprit's.
  std::string host;
  std::vector<RankEnd> ranks;  // Those that the output shows, in their order.
  bool has_launcher = false;
  std::vector<std::string> last_lines;  // Up to the failure.
  // They are the culprit's, and not just those before the failure.
  bool are_last_lines_own = false;
  std::vector<Moment> moments;        // In their order.
  std::vector<std::string> unknowns;  // What the output does not tell, a sentence each.
  bool is_ordered = true;  // False if the moments are from several files, with no timestamps.

  // Whether a job of several ranks has failed, as opposed to a single process.
  bool is_of_ranks() const {
    return cause && !moments.empty() && (has_launcher || ranks.size() > 1);
  }
};

Blame find_blame(const Excerpt& excerpt, const VictimTest& victims);
// With only the wording of victims that tether itself knows.
Blame find_blame(const Excerpt& excerpt);

// "rank.3"
std::string rank_name(Rank rank);
// The first few of them.
std::string rank_names(const std::vector<Rank>& ranks);

}  // namespace tether::diagnosis
