// Short descriptions of times, groups and causes, for people.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/output/table.h"
#include "client/files/start_time.h"
#include "tether/logs.h"
#include "tether/status.h"

namespace tether::cli {

// "2026-12-25T09:49:16.120Z".
std::string utc_time(Time time);

using files::local_time;

// "2026-12-26 02:00:00, in 15h11m".
std::string future_time(Time time);

// "waits for group 3", or "starts at 2026-12-26 02:00:00, in 15h11m". Empty if it does not wait.
std::string waiting_line(const GroupStatus& group);

// "1 task", "3 tasks".
std::string counted(std::uint64_t count, std::string_view one, std::string_view many);

// "a, b", or past `most` names "a, b and 7 more".
std::string name_list(const std::vector<std::string>& names, std::size_t most);

// "group 7", or "group 7 (train)".
std::string group_label(const GroupStatus& group);

// "group 7: failed, exit code 1", safe to print.
std::string outcome_line(const GroupStatus& group);

// "rank.2: exited with code 1".
std::string cause_line(const Cause& cause);

// How to answer a debugger, if the cause is that one found no input. Else nothing.
std::vector<std::string> debugger_hint(const Cause& cause);

// Says since when the group looks stuck, and where. Nothing if it does not.
void add_stuck_rows(Table& table, const GroupStatus& group);

// Names the nodes whose tasks are missing from `group`, and says why.
void add_node_rows(Table& table, const GroupStatus& group);

// "2 succeeded, 1 failed".
std::string counts_line(const TaskCounts& counts);

// Tells of the output that is missing before `chunk`.
std::string dropped_line(const LogChunk& chunk);

// Says on stderr why a group that has ended did not succeed. If `quiet`, it says only what the
// tasks' own output cannot: that one could not start, was lost, or left something behind.
// `is_kept` means that `tether why` can show the group later; if not, all the evidence is given
// now. `fed_task` is the one that had our stdin.
void say_outcome(const GroupStatus& group, bool quiet, bool is_kept = true,
                 std::string_view fed_task = {});

}  // namespace tether::cli
