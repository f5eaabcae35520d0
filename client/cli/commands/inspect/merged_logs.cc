#include "client/cli/commands/inspect/merged_logs.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

namespace tether::cli {
namespace {

class MergedLogs {
 public:
  MergedLogs(const std::vector<LogSource>& sources, const LogOptions& options)
      : sources_(sources), options_(options), readers_(sources.size()) {
    for (std::size_t index = 0; index < sources.size(); ++index) {
      threads_.emplace_back([this, index](const std::stop_token& stop) { read(index, stop); });
    }
  }

  void run(const LogHandler& handler, const std::function<void(const Error&)>& on_error) {
    for (bool is_over = false; !is_over;) {
      std::unique_lock lock{mutex_};
      const auto all_ended = [this] {
        return std::ranges::all_of(readers_, [](const Reader& reader) {
          return reader.has_ended && reader.chunks.empty();
        });
      };
      changed_.wait(
          lock, [&] { return earliest() || !errors_.empty() || !hints_.empty() || all_ended(); });
      LogBatch batch{.task_count = static_cast<unsigned>(sources_.size()),
                     .notices = std::exchange(notices_, {}),
                     .hints = std::exchange(hints_, {})};
      while (const std::optional<std::size_t> index = earliest()) take_chunk(*index, batch);
      const std::vector<Error> errors = std::exchange(errors_, {});
      is_over = all_ended();
      changed_.notify_all();
      lock.unlock();
      for (const Error& error : errors) on_error(error);
      handler(batch);
    }
  }

 private:
  struct Reader {
    std::deque<LogChunk> chunks;  // At most one batch.
    bool has_answered = false;
    bool has_ended = false;
  };
  struct KnownTask {
    std::size_t reader = 0;  // The first to bring its output. That from others is a repeat.
    unsigned index = 0;
  };

  void read(std::size_t index, const std::stop_token& stop) {
    Reader& reader = readers_[index];
    LogOptions options = options_;
    options.stop = stop;
    try {
      sources_[index].target.read_logs(options, [&](const LogBatch& batch) {
        std::unique_lock lock{mutex_};
        if (!changed_.wait(lock, stop, [&] { return reader.chunks.empty(); })) return;
        reader.chunks.assign(batch.chunks.begin(), batch.chunks.end());
        reader.has_answered = true;
        notices_.insert(notices_.end(), batch.notices.begin(), batch.notices.end());
        hints_.insert(hints_.end(), batch.hints.begin(), batch.hints.end());
        changed_.notify_all();
      });
    } catch (const Error& error) {
      const std::lock_guard lock{mutex_};
      errors_.push_back(error);
    }
    const std::lock_guard lock{mutex_};
    reader.has_ended = true;
    changed_.notify_all();
  }

  // The reader whose chunk comes next. Nothing while another may yet bring an earlier one.
  std::optional<std::size_t> earliest() const {
    const bool is_grouped = options_.grouping != LogGrouping::none;
    std::optional<std::size_t> found;
    for (std::size_t index = 0; index < readers_.size(); ++index) {
      const Reader& reader = readers_[index];
      if (reader.chunks.empty()) {
        const bool may_lag = options_.follow && reader.has_answered && !is_grouped;
        if (!reader.has_ended && !may_lag) return std::nullopt;
      } else if (is_grouped) {
        return index;
      } else if (!found || reader.chunks.front().time < readers_[*found].chunks.front().time) {
        found = index;
      }
    }
    return found;
  }

  void take_chunk(std::size_t index, LogBatch& batch) {
    LogChunk chunk = std::move(readers_[index].chunks.front());
    readers_[index].chunks.pop_front();
    const KnownTask first{index, static_cast<unsigned>(tasks_.size())};
    const KnownTask& known =
        tasks_.try_emplace({sources_[index].target.group().id(), chunk.task}, first).first->second;
    if (known.reader != index) return;
    chunk.task_index = known.index;
    chunk.task.insert(0, sources_[index].prefix);
    batch.chunks.push_back(std::move(chunk));
  }

  const std::vector<LogSource>& sources_;
  const LogOptions& options_;
  std::map<std::pair<GroupId, std::string>, KnownTask> tasks_;

  std::mutex mutex_;  // Guards the next five.
  std::condition_variable_any changed_;
  std::vector<Reader> readers_;
  std::vector<std::string> notices_;
  std::vector<std::string> hints_;
  std::vector<Error> errors_;

  std::vector<std::jthread> threads_;  // Last, so that they are stopped first.
};

}  // namespace

void read_merged_logs(const std::vector<LogSource>& sources, const LogOptions& options,
                      const LogHandler& handler,
                      const std::function<void(const Error&)>& on_error) {
  MergedLogs{sources, options}.run(handler, on_error);
}

}  // namespace tether::cli
