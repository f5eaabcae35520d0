#include "daemon/helpers/profile/python_trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "common/text.h"

namespace tether::profile {
namespace {

// The trace is a list of events, each of which begins or ends a frame of a thread. A thread's
// outermost frame is not a real one, and has the thread's id and name.
class TraceReader {
 public:
  TraceReader(pid_t pid, StackTable& table) : pid_(pid), table_(table) {}

  void add(const nlohmann::json& event) {
    Thread& thread = threads_[event.at("tid").get<std::uint64_t>()];
    const Clock::duration at = std::chrono::microseconds{event.at("ts").get<std::int64_t>()};
    // All the events of one sample have the same time.
    if (at != thread.changed_at) note_stack(thread);
    thread.changed_at = end_ = at;
    if (event.at("ph") != "B") {
      if (!thread.frames.empty()) thread.frames.pop_back();
      return;
    }
    const nlohmann::json& line = event.at("args").at("line");
    Frame frame{common::shorten(event.at("name").get<std::string>(), 200),
                common::shorten(event.at("args").at("filename").get<std::string>(), 1000),
                line.is_number_unsigned() ? line.get<std::uint32_t>() : 0};
    // Before Python 3.11, py-spy cannot tell a thread's id without stopping it.
    if (thread.frames.empty()) {
      thread.is_main |= frame.function.starts_with(fmt::format("thread ({})", pid_)) ||
                        frame.function.ends_with(": MainThread");
    }
    thread.frames.push_back(std::move(frame));
  }

  PythonTrace result() {
    for (auto& [id, thread] : threads_) {
      if (thread.is_main || threads_.size() == 1) return {std::move(thread.changes), end_};
    }
    return {};
  }

 private:
  struct Thread {
    std::vector<Frame> frames;  // Outermost first.
    Clock::duration changed_at{};
    std::vector<PythonTrace::Change> changes;
    bool is_main = false;
  };

  void note_stack(Thread& thread) {
    if (thread.frames.size() < 2 || (!thread.is_main && threads_.size() > 1)) return;
    const std::size_t count = std::min(thread.frames.size() - 1, stacks::kMostFrames);
    thread.changes.push_back(
        {thread.changed_at, table_.add({thread.frames.rbegin(), thread.frames.rbegin() + count})});
  }

  pid_t pid_;
  StackTable& table_;
  std::map<std::uint64_t, Thread> threads_;
  Clock::duration end_{};
};

}  // namespace

StackId PythonTrace::stack_at(Clock::duration time) const {
  if (changes.empty()) return kNoStack;
  const auto next = std::ranges::upper_bound(changes, time, {}, &Change::at);
  return (next == changes.begin() ? next : next - 1)->stack;
}

PythonTrace read_python_trace(const std::string& text, pid_t pid, StackTable& table) {
  using Json = nlohmann::json;
  TraceReader reader{pid, table};
  // Each event is dropped once it has been read, since there can be millions.
  const auto on_parsed = [&](int depth, Json::parse_event_t what, Json& value) {
    if (depth != 1 || what != Json::parse_event_t::object_end) return true;
    reader.add(value);
    return false;
  };
  try {
    return Json::parse(text, on_parsed).is_array() ? reader.result() : PythonTrace{};
  } catch (const Json::exception&) {
    return {};
  }
}

}  // namespace tether::profile
