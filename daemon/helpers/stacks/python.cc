#include "daemon/helpers/stacks/python.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "common/fd.h"
#include "common/text.h"
#include "common/variables.h"
#include "daemon/helpers/stacks/access.h"
#include "daemon/helpers/stacks/assisted_child.h"
#include "daemon/helpers/stacks/observe.h"

namespace tether::stacks {
namespace {

using nlohmann::json;

constexpr std::size_t kMostOutput = 16 << 20;
// py-spy reads a running process, so it can fail on a frame that is being changed.
constexpr int kTries = 3;

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

// Nothing if it takes too long, or if there is too much.
std::optional<std::string> read_to_end(const common::Fd& reader, Clock::time_point deadline) {
  std::string output;
  std::array<char, 16384> buffer{};
  ssize_t size = -1;
  while (size != 0 && output.size() < kMostOutput) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd wanted{.fd = reader.get(), .events = POLLIN};
    if (left <= 0 || ::poll(&wanted, 1, static_cast<int>(left)) == 0) break;
    size = ::read(reader.get(), buffer.data(), buffer.size());
    if (size > 0) output.append(buffer.data(), size);
  }
  return size == 0 ? std::optional{std::move(output)} : std::nullopt;
}

// Runs py-spy, and returns its stdout and stderr. Nothing if it cannot be started or takes too
// long. `memory` is that of its subject if py-spy may not read that itself, and else empty.
std::optional<std::string> output_of(const std::vector<std::string>& argv, const common::Fd& memory,
                                     Clock::time_point deadline) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return std::nullopt;
  const common::Fd reader{ends[0]};
  common::Fd writer{ends[1]};
  const AssistedChild child{argv, {.output = writer.get(), .memory = memory.get()}};
  writer.reset();
  return read_to_end(reader, deadline);
}

std::vector<Thread> read_threads(const json& dump) {
  std::vector<Thread> threads;
  for (const json& entry : dump) {
    Thread& thread = threads.emplace_back();
    if (const json& id = entry.at("os_thread_id"); id.is_number()) thread.id = id.get<pid_t>();
    if (const json& name = entry.at("thread_name"); name.is_string())
      thread.name = common::shorten(name.get<std::string>(), 100);
    for (const json& frame : entry.at("frames")) {
      if (thread.python.size() == kMostFrames) break;
      thread.python.push_back(
          {common::shorten(frame.at("name").get<std::string>(), 200),
           common::shorten(frame.at("filename").get<std::string>(), 1000),
           static_cast<std::uint32_t>(std::max(frame.at("line").get<int>(), 0))});
    }
  }
  return threads;
}

}  // namespace

bool runs_python(pid_t pid) {
  const std::string program = link_target(proc_path(pid, "exe"));
  if (program.substr(program.rfind('/') + 1).starts_with("python")) return true;
  return common::read_file(proc_path(pid, "maps"), 16 << 20).value_or("").find("/libpython") !=
         std::string::npos;
}

std::optional<std::string> find_py_spy(pid_t pid, const std::string& program) {
  std::vector<std::string> folders;
  for (const std::string& folder : common::path_folders()) {
    if (folder.starts_with('/')) folders.push_back(folder + "/");
  }
  // The interpreter of a virtual environment is a link, which only argv[0] still shows.
  if (const std::string folder = folder_of(program); !folder.empty()) {
    folders.push_back(folder.starts_with('/') ? folder : proc_path(pid, "cwd/") + folder);
  }
  if (std::string folder = folder_of(link_target(proc_path(pid, "exe"))); !folder.empty())
    folders.push_back(std::move(folder));
  // The one that is shipped with tether comes last, since the user's may know a newer Python.
  folders.push_back(common::program_folder() + "/../libexec/tether/bin/");
  for (const std::string& folder : folders) {
    if (std::string candidate = folder + "py-spy"; ::access(candidate.c_str(), X_OK) == 0)
      return candidate;
  }
  return std::nullopt;
}

PythonStacks python_stacks(const std::string& py_spy, pid_t pid, Clock::time_point deadline) {
  const common::Fd memory = may_read_memory(pid) ? common::Fd{} : open_memory(pid);
  std::string error;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const std::optional<std::string> output =
        output_of({py_spy, "dump", "--nonblocking", "--json", "--pid", std::to_string(pid)}, memory,
                  deadline);
    if (!output) return {.error = "py-spy gave no answer"};
    try {
      return {.threads = read_threads(json::parse(*output))};
    } catch (const json::exception&) {
      error = "py-spy said " + common::in_quotes(output->substr(0, output->find('\n')));
    }
  }
  return {.error = error};
}

void add_python_frames(const std::vector<Thread>& found, Process& process) {
  for (const Thread& python : found) {
    // Before Python 3.11, py-spy cannot tell a thread's id without stopping it.
    const bool is_main = python.id == 0 && (python.name == "MainThread" || found.size() == 1);
    const auto thread =
        std::ranges::find(process.threads, is_main ? process.id.pid : python.id, &Thread::id);
    if (thread != process.threads.end()) {
      thread->python = python.python;
      if (!python.name.empty()) thread->name = python.name;
    } else if (process.threads.size() < kMostThreads) {
      process.threads.push_back(python);
    }
  }
}

}  // namespace tether::stacks
