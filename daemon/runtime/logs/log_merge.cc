#include "daemon/runtime/logs/log_merge.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace tether::runtime {
namespace {

constexpr std::size_t kBatchSize = 512 << 10;
constexpr std::size_t kChunkOverhead = 256;
// With more sources than this in the queue, none keeps a buffer.
constexpr std::size_t kMostBuffered = 32;
constexpr std::size_t kLargeBuffer = 256 << 10;
constexpr std::size_t kSmallBuffer = 4 << 10;

}  // namespace

void LogMerge::extend(const core::AttemptKey& key, const LogExtent& extent) {
  auto found = sources_.find(key);
  if (found == sources_.end()) {
    Source source{keeper::LogReader{layout_.record(key)}, extent, extent.started_at};
    found = sources_.emplace(key, std::move(source)).first;
  }
  Source& source = found->second;
  source.extent.end = std::max(source.extent.end, extent.end);
  source.extent.is_final = extent.is_final;
  if (!std::exchange(source.is_queued, true)) enqueue(key, source);
}

void LogMerge::enqueue(const core::AttemptKey& key, const Source& source) {
  queue_.emplace(source.extent.turn, source.next_time, key);
}

// Whether so many are read side by side that it is not to keep a large buffer.
bool LogMerge::is_crowded(const Source& source) const {
  return source.extent.turn == 0 && queue_.size() >= kMostBuffered;
}

LogBatch LogMerge::read() {
  LogBatch batch;
  if (filter_.tail && !filter_.has_turns) {
    for (auto& [key, source] : sources_) {
      if (!std::exchange(source.is_open, true)) open(key, source, batch);
    }
    filter_.tail.reset();
  }
  for (std::size_t used = 0; used < kBatchSize && !queue_.empty(); used += kChunkOverhead) {
    const core::AttemptKey key = std::get<core::AttemptKey>(queue_.extract(queue_.begin()).value());
    Source& source = sources_.at(key);
    if (!std::exchange(source.is_open, true)) open(key, source, batch);
    used += read_from(key, source, batch, kBatchSize - used);
    if (source.reader.position() < source.extent.end) {
      if (is_crowded(source)) source.reader.rest();
      enqueue(key, source);
    } else {
      conclude(key, source, batch);
    }
  }
  batch.has_more = !queue_.empty();
  return batch;
}

void LogMerge::open(const core::AttemptKey& key, Source& source, LogBatch& batch) {
  LogExtent& extent = source.extent;
  if (extent.is_final && key.attempt > 1 && ::access(layout_.record(key).c_str(), F_OK) != 0 &&
      ::access(layout_.pruning_mark(key).c_str(), F_OK) == 0) {
    batch.pruned.push_back(extent.task);
  }
  if (extent.may_have_more || (extent.is_initial && !extent.is_final)) {
    extent.end = std::max(extent.end, source.reader.find_end());
  }
  if (const auto resumed = filter_.resume.find(key); resumed != filter_.resume.end()) {
    source.reader.seek(resumed->second);
    // The last acknowledgement may have died with the last daemon, and the task be waiting for it.
    batch.wants_acknowledgement = true;
  } else if (filter_.tail && (extent.is_initial || filter_.has_turns)) {
    source.tail = source.reader.find_tail(*filter_.tail, filter_.stream, extent.end);
    source.reader.seek(source.tail.first());
  } else {
    return;
  }
  source.acknowledged = source.reader.position();
  // An empty chunk gives the client a cursor, so that it resumes here and not at a later tail.
  if (!extent.is_final || (filter_.tail && source.acknowledged > 0)) {
    batch.chunks.push_back({key, extent.task, source.reader.position()});
  }
}

// Reads until another source has earlier output. Returns how many bytes of the batch it used.
std::size_t LogMerge::read_from(const core::AttemptKey& key, Source& source, LogBatch& batch,
                                std::size_t room) {
  keeper::LogReader& reader = source.reader;
  std::size_t used = 0;
  while (reader.position() < source.extent.end && used < room) {
    const std::optional<keeper::Frame> frame =
        reader.peek(is_crowded(source) ? kSmallBuffer : kLargeBuffer);
    const bool in_reach = frame && frame->offset < source.extent.end;
    LogChunk chunk{.key = key,
                   .task = source.extent.task,
                   .offset = in_reach ? frame->offset : source.extent.end,
                   .time = source.next_time};
    chunk.dropped = chunk.offset - reader.position();
    if (in_reach) {
      chunk.time = source.next_time = core::WallTime{frame->wall};
      const bool is_merged = source.extent.turn == 0 && !queue_.empty();
      if (is_merged && std::get<core::WallTime>(*queue_.begin()) < chunk.time) break;
      if (!filter_.stream || filter_.stream == frame->stream) {
        chunk.stream = frame->stream;
        chunk.offset = std::clamp(source.tail.of(frame->stream), frame->offset, frame->end());
        chunk.data = frame->data.substr(chunk.offset - frame->offset);
      }
    }
    const std::uint64_t next = in_reach ? frame->end() : chunk.offset;
    used += (in_reach ? frame->data.size() : 0) + kChunkOverhead;
    reader.skip_to(next);
    const bool acknowledge = next - source.acknowledged >= keeper::kSmallestWindow / 2;
    if (acknowledge) {
      source.acknowledged = next;
      batch.wants_acknowledgement = true;
    }
    if (chunk.data.empty()) {
      if (chunk.dropped == 0 && !acknowledge) continue;
      chunk.offset = next;
    }
    batch.chunks.push_back(std::move(chunk));
  }
  return used;
}

void LogMerge::conclude(const core::AttemptKey& key, Source& source, LogBatch& batch) {
  if (!source.extent.is_final) {
    source.is_queued = false;
    source.reader.rest();
    return batch.caught_up.push_back(key);
  }
  if (source.extent.end > 0) {
    batch.chunks.push_back({.key = key,
                            .task = source.extent.task,
                            .offset = source.reader.position(),
                            .time = source.next_time,
                            .is_last = true});
  }
  sources_.erase(key);
}

}  // namespace tether::runtime
