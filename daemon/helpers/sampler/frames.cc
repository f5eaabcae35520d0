#include "daemon/helpers/sampler/frames.h"

#include <algorithm>
#include <filesystem>
#include <thread>

#include "daemon/helpers/stacks/observe.h"
#include "daemon/helpers/stacks/python.h"

namespace tether::sampler {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostUnwinders = 16;  // Each keeps libraries open.
constexpr std::size_t kMostSources = 256;
constexpr std::size_t kLargestSource = 1 << 20;
constexpr auto kLongestPythonWait = 5s;

std::string command_of(pid_t pid) {
  return common::read_file(stacks::proc_path(pid, "cmdline")).value_or("");
}

// A debugger holds a thread for long, and a taking of stacks for an instant.
std::optional<stacks::Thread> observe_unless_briefly_held(pid_t pid, pid_t id) {
  std::optional<stacks::Thread> thread = stacks::observe_thread(pid, id);
  for (int tries = 0; thread && thread->state == 't' && tries < 10; ++tries) {
    std::this_thread::sleep_for(50ms);
    thread = stacks::observe_thread(pid, id);
  }
  return thread;
}

std::optional<std::string> text_of(pid_t pid, const std::string& file) {
  if (file == "<string>") {
    const std::string command = command_of(pid);
    const std::size_t option = command.find(std::string_view{"\0-c\0", 4});
    if (option == std::string::npos) return std::nullopt;
    return std::string{command.c_str() + option + 4};
  }
  const std::string path = stacks::proc_path(pid, file.starts_with('/') ? "root" : "cwd/") + file;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  return common::read_file(path, kLargestSource);
}

}  // namespace

std::optional<FrameReader::Native> FrameReader::native(os::ProcessId process, pid_t thread) {
  std::optional<stacks::Thread> seen = observe_unless_briefly_held(process.pid, thread);
  if (!seen) return std::nullopt;
  if (unwinders_.size() >= kMostUnwinders && !unwinders_.contains(process)) unwinders_.clear();
  std::unique_ptr<stacks::Unwinder>& unwinder = unwinders_[process];
  if (unwinder) seen->native = unwinder->frames(*seen);
  // A frame that is in no file may be in a library that has been loaded since.
  if (seen->native.empty() ||
      std::ranges::any_of(seen->native, [](const auto& frame) { return frame.file.empty(); })) {
    unwinder = std::make_unique<stacks::Unwinder>(process, cache_);
    seen->native = unwinder->frames(*seen);
  }
  const std::size_t caller = calling_frame(*seen);
  return Native{std::move(*seen), unwinder->state_from(caller),
                unwinder->traces_of_earlier_calls(caller)};
}

void FrameReader::add_python(stacks::Process& process) {
  const pid_t pid = process.id.pid;
  if (!stacks::runs_python(pid)) return;
  const std::string command = command_of(pid);
  const auto py_spy = stacks::find_py_spy(pid, command.substr(0, command.find('\0')));
  if (!py_spy) return;
  if (process.threads.size() == 1) {
    for (stacks::Thread& other : stacks::observe_other_threads(process))
      process.threads.push_back(std::move(other));
  }
  stacks::add_python_frames(
      stacks::python_stacks(*py_spy, pid, stacks::Clock::now() + kLongestPythonWait).threads,
      process);
}

FindSource FrameReader::sources_of(pid_t pid) {
  return [this, pid](const stacks::Frame& frame, bool is_python) {
    return source(pid, frame.file, is_python);
  };
}

const Source* FrameReader::source(pid_t pid, const std::string& file, bool is_python) {
  const std::string key = file.starts_with('/') ? file : std::to_string(pid) + file;
  if (sources_.size() >= kMostSources && !sources_.contains(key)) sources_.clear();
  const auto [entry, is_new] = sources_.try_emplace(key);
  if (is_new) {
    if (const auto text = text_of(pid, file)) entry->second.emplace(*text, is_python);
  }
  return entry->second ? &*entry->second : nullptr;
}

}  // namespace tether::sampler
