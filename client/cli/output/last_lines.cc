#include "client/cli/output/last_lines.h"

#include <algorithm>
#include <deque>
#include <sstream>

#include "common/diagnosis/blame.h"
#include "common/ranks.h"

namespace tether::cli {
namespace {

constexpr std::size_t kLastLines = 10;
// Under a launcher, the tracebacks of many victims may follow the culprit's.
constexpr unsigned kLinesToSearch = 10000;
constexpr std::size_t kBytesToSearch = 1 << 20;

std::optional<Time> stop_time(const std::string& task, const std::vector<Event>& events) {
  std::optional<Time> stopped;
  for (const Event& event : events) {
    if (event.task == task && event.type == "task_started") stopped.reset();
    if (event.task == task && event.type == "task_stopping") stopped = event.time;
  }
  return stopped;
}

std::deque<LogChunk> output_before(const Target& task, std::optional<Time> end) {
  std::deque<LogChunk> chunks;
  std::size_t size = 0;
  task.read_logs({.tail = kLinesToSearch}, [&](const LogBatch& batch) {
    for (const LogChunk& chunk : batch.chunks) {
      if (end && chunk.time > *end) continue;
      size += chunks.emplace_back(chunk).data.size();
      for (; size - chunks.front().data.size() > kBytesToSearch; chunks.pop_front())
        size -= chunks.front().data.size();
    }
  });
  return chunks;
}

// As a terminal would show them in the end, without colours.
std::vector<std::string> plain_end(const std::deque<LogChunk>& chunks,
                                   std::optional<unsigned> rank) {
  std::string output;
  for (const LogChunk& chunk : chunks) output += chunk.data;
  std::deque<std::string> lines;
  std::istringstream stream{output};
  for (std::string line; std::getline(stream, line);) {
    while (line.ends_with('\r')) line.pop_back();
    line = diagnosis::without_escapes(line.substr(line.rfind('\r') + 1));
    if (std::string_view rest = line; rank && diagnosis::take_rank(rest) == rank)
      line = std::string{rest};
    if (!line.empty()) lines.push_back(std::move(line));
    if (lines.size() > kLastLines) lines.pop_front();
  }
  return {lines.begin(), lines.end()};
}

}  // namespace

LastLines last_lines_of(const Group& group, const Cause& cause, const std::vector<Event>& events) {
  const std::deque<LogChunk> chunks =
      output_before(group.task(cause.task), stop_time(cause.task, events));
  diagnosis::Excerpt excerpt{2 * kBytesToSearch};
  excerpt.begin_file("", std::nullopt);
  for (const LogChunk& chunk : chunks)
    excerpt.feed({chunk.stream == OutputStream::err,
                  common::WallTime{chunk.time.time_since_epoch()}, chunk.data});
  excerpt.end_file();

  diagnosis::Blame blame = diagnosis::find_blame(excerpt);
  if (!blame.is_of_ranks() || blame.cause->message != cause.message)
    return {cause.task, plain_end(chunks, cause.rank)};
  return {blame.are_last_lines_own ? common::culprit_label(cause.task, cause.rank) : cause.task,
          std::move(blame.last_lines)};
}

}  // namespace tether::cli
