#include "client/cli/output/describe.h"

#include <array>
#include <ctime>

#include "client/cli/output/console.h"

namespace tether::cli {
namespace {

constexpr std::size_t kEvidenceInSummary = 3;

std::string formatted(Time time, const char* format,
                      std::tm* (*split)(const std::time_t*, std::tm*)) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  split(&seconds, &parts);
  std::array<char, 64> text;
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

}  // namespace

std::string utc_time(Time time) {
  const auto milliseconds = time.time_since_epoch() / std::chrono::milliseconds{1} % 1000;
  return formatted(time, "%Y-%m-%dT%H:%M:%S.", ::gmtime_r) +
         std::to_string(1000 + milliseconds).substr(1) + "Z";
}

std::string local_time(Time time) { return formatted(time, "%Y-%m-%d %H:%M:%S", ::localtime_r); }

std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
  return std::to_string(count) + " " + std::string{count == 1 ? one : many};
}

std::string name_list(const std::vector<std::string>& names, std::size_t most) {
  const std::size_t named = names.size() > most ? most - 1 : names.size();
  std::string list;
  for (std::size_t i = 0; i < named; ++i) list += (i > 0 ? ", " : "") + names[i];
  return named < names.size() ? list + " and " + std::to_string(names.size() - named) + " more"
                              : list;
}

std::string group_label(const GroupStatus& group) {
  return "group " + std::to_string(group.id) + (group.name.empty() ? "" : " (" + group.name + ")");
}

std::string cause_line(const Cause& cause) {
  const std::string who =
      cause.task + (cause.task.empty() || cause.host.empty() ? "" : " on ") + cause.host;
  return (who.empty() ? "" : who + ": ") +
         (cause.message.empty() ? std::string{to_string(cause.kind)} : cause.message);
}

std::string counts_line(const TaskCounts& counts) {
  const std::pair<unsigned, const char*> parts[] = {
      {counts.running, " running"},         {counts.pending, " pending"},
      {counts.succeeded, " succeeded"},     {counts.failed, " failed"},
      {counts.interrupted, " interrupted"}, {counts.skipped, " skipped"}};
  std::string line;
  for (const auto& [count, state] : parts) {
    if (count > 0) line += (line.empty() ? "" : ", ") + std::to_string(count) + state;
  }
  return line;
}

std::string dropped_line(const LogChunk& chunk) {
  return chunk.task + ": " + counted(chunk.dropped, "byte", "bytes") +
         " of output dropped here (rotated away, or lost to a full disk)";
}

void say_outcome(const GroupStatus& group, bool quiet, bool is_kept) {
  if (!group.cause) return;
  const CauseKind kind = group.cause->kind;
  if (quiet && kind != CauseKind::spawn && kind != CauseKind::lost && kind != CauseKind::cleanup) {
    return;
  }
  say(group_label(group) +
      (group.state == GroupState::failed ? " failed: " : " was interrupted: ") +
      cause_line(*group.cause));
  // With one task, its own output is the whole story, unless it hung.
  if (quiet || group.state != GroupState::failed ||
      (group.counts.total <= 1 && group.stored_stacks == 0 && group.cause->host.empty()))
    return;
  const std::vector<std::string>& evidence = group.cause->evidence;
  for (std::size_t i = 0; i < evidence.size() && (i < kEvidenceInSummary || !is_kept); ++i)
    say("  " + evidence[i]);
  if (group.counts.total > 1) {
    say(counted(group.counts.total, "task", "tasks") + ": " + counts_line(group.counts));
  }
  if (is_kept) say("for more: tether why " + std::to_string(group.id));
}

}  // namespace tether::cli
