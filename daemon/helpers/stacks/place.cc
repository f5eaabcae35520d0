#include "daemon/helpers/stacks/place.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>

#include <fmt/format.h>
#include "common/text.h"

namespace tether::stacks {
namespace {

// A running thread is compared by this many of its outermost frames, since the inner ones change
// all the time.
constexpr std::size_t kSteadyFrames = 5;
constexpr std::string_view kDataLoader = "/utils/data/dataloader.py";

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool is_stopped(const Thread& thread) { return thread.state == 'T'; }
bool has_name(const Frame& frame) { return !frame.function.starts_with("0x"); }
bool is_python_collective(const Frame& frame) {
  return frame.file.ends_with("/distributed_c10d.py") ||
         frame.file.ends_with("/distributed/rendezvous.py") || contains(frame.file, "/horovod/");
}

// The innermost one, or the end.
auto own_python_frame(const Thread& thread) {
  return std::ranges::find_if(thread.python, is_own_python);
}

Waiting waiting_of(const Thread& thread) {
  if (is_stopped(thread)) return Waiting::stopped;
  if (is_in_collective(thread)) return Waiting::collective;
  if (waits_for_worker(thread)) return Waiting::no;
  return thread.blocked == Blocked::socket || thread.blocked == Blocked::pipe ? Waiting::channel
                                                                              : Waiting::no;
}

std::string key_of(const Process& process, const Thread& thread) {
  std::string key{static_cast<char>('0' + static_cast<int>(waiting_of(thread)))};
  const auto add = [&](const Frame& frame) {
    key += fmt::format("{} {}:{}\n", frame.function, frame.file, frame.line);
  };
  if (!thread.python.empty()) {
    std::ranges::for_each(thread.python, add);
  } else if (thread.native.empty()) {
    key += process.name + ' ' + thread.state + thread.wait_channel;
  } else {
    // From the outside in, since a collective may poll, or sleep in any of its steps.
    const bool is_busy = thread.state == 'R' && !is_in_collective(thread);
    std::size_t count = 0;
    for (auto outer = thread.native.rbegin(); outer != thread.native.rend(); ++outer) {
      const Frame& frame = *outer;
      const bool is_last =
          is_native_collective(frame) ||
          (is_busy && (++count == kSteadyFrames || &frame == thread.native.data()));
      if (is_last) {
        key += has_name(frame) ? frame.function : frame.file;
        break;
      }
      add(frame);
    }
  }
  return key;
}

std::string at(const std::string& function, const Frame& frame) {
  return fmt::format("{} ({}:{})", function, base_name(frame.file), frame.line);
}

std::string bare_name(const Frame& frame) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string name = frame.function;
  for (std::size_t found = 0; (found = name.find(kAnonymous)) != std::string::npos;)
    name.erase(found, kAnonymous.size());
  return common::shorten(name.substr(0, name.find('(')), 80);
}

std::string python_summary(const Thread& thread) {
  const auto own = own_python_frame(thread);
  if (own == thread.python.end()) return at(thread.python[0].function, thread.python[0]);
  // The name of a collective says more than that of its caller.
  for (auto called = own; is_in_collective(thread) && called != thread.python.begin();) {
    const std::string& name = (--called)->function;
    if (!name.starts_with('_') && !contains(name, "wrap") && name != "inner") return at(name, *own);
  }
  return at(own->function, *own);
}

std::string summary_of(const Process& process, const Thread& thread) {
  if (!thread.python.empty()) return python_summary(thread);
  const std::vector<Frame>& frames = thread.native;
  const auto own = std::ranges::find_if(frames, is_own_native);
  const auto collective = std::find_if(frames.rbegin(), frames.rend(), is_native_collective);
  if (collective != frames.rend()) {
    return own != frames.end() ? at(bare_name(*collective), *own)
                               : fmt::format("{} ({})", bare_name(*collective), process.name);
  }
  if (own != frames.end()) return at(bare_name(*own), *own);
  // An interpreter's own functions say nothing about the program that it runs.
  const bool is_python = std::ranges::any_of(
      frames, [](const Frame& frame) { return frame.function.starts_with("_PyEval"); });
  auto named = std::ranges::find_if(frames, [&](const Frame& frame) {
    return has_name(frame) && !is_c_library(frame) && frame.function != "_start" && !is_python;
  });
  if (named == frames.end()) {
    named = std::ranges::find_if(frames, [](const Frame& frame) {
      return has_name(frame) && !contains(frame.function, "_start");
    });
  }
  if (named != frames.end()) return fmt::format("{} ({})", bare_name(*named), process.name);
  if (thread.wait_channel.empty()) return fmt::format("state {} ({})", thread.state, process.name);
  return fmt::format("{} ({})", thread.wait_channel, process.name);
}

bool has_called(const Thread& thread, std::initializer_list<std::string_view> files) {
  return std::any_of(thread.python.begin(), own_python_frame(thread), [&](const Frame& frame) {
    return std::ranges::any_of(files, [&](auto file) { return frame.file.ends_with(file); });
  });
}

// The frames of the work that a worker has been given. A forked worker also has its parent's
// frames, further out. None if it is idle, or is no worker.
std::vector<Frame> frames_of_work(const Thread& thread) {
  const auto runner = std::ranges::find_if(thread.python, [](const Frame& frame) {
    return frame.file.ends_with("/_utils/fetch.py") || frame.function == "_worker_loop" ||
           frame.file.ends_with("/multiprocessing/pool.py") ||
           frame.file.ends_with("/futures/process.py") ||
           frame.file.ends_with("/futures/thread.py");
  });
  const bool works = runner != thread.python.end() &&
                     (runner->file.ends_with("/fetch.py") || own_python_frame(thread) < runner);
  return works ? std::vector<Frame>{thread.python.begin(), runner + 1} : std::vector<Frame>{};
}

// Where the worker is that `waiting` waits for. Empty if none is at work.
std::string worker_summary(const Task& task, const Thread& waiting) {
  const char* kind = has_called(waiting, {kDataLoader}) ? "a DataLoader worker" : "a worker";
  std::string summary;
  for (const Process& process : task.processes) {
    for (const Thread& thread : process.threads) {
      const Thread work{.python = frames_of_work(thread)};
      if (is_stopped(thread) && !thread.python.empty()) {
        return fmt::format("{}, in {} that is stopped by a signal",
                           python_summary(work.python.empty() ? waiting : work), kind);
      }
      if (summary.empty() && !work.python.empty() && &thread != &waiting) {
        summary = fmt::format("{}, in {}", python_summary(work), kind);
      }
    }
  }
  return summary;
}

// For a program that shows no line, the line of the Python program that waits for it.
std::string caller_summary(const Task& task, const Process& child) {
  const Thread& main = child.threads[0];
  if (!main.python.empty() || std::ranges::any_of(main.native, is_own_native)) return "";
  for (const Process* process = &child;;) {
    const auto parent = std::ranges::find(task.processes, process->parent,
                                          [](const Process& one) { return one.id.pid; });
    if (parent == task.processes.end()) return "";
    process = &*parent;
    if (own_python_frame(parent->threads[0]) != parent->threads[0].python.end()) {
      return fmt::format("{}, which waits for {}", python_summary(parent->threads[0]), child.name);
    }
  }
}

std::string joined(const std::set<std::string>& keys) {
  std::string all;
  for (const std::string& key : keys) all += key + '\f';
  return all;
}

}  // namespace

std::string summary_in(const Task& task, const Process& main) {
  const Thread& lead = leading_thread(main);
  std::string summary =
      waits_for_worker(lead) ? worker_summary(task, lead) : caller_summary(task, main);
  if (summary.empty()) summary = summary_of(main, lead);
  return is_stopped(lead) ? summary + ", stopped by a signal" : summary;
}

Place place_of(const Task& task) {
  const std::vector<const Process*> leading = leading_processes(task);
  const Process& main = main_process(task);
  Place place{.summary = summary_in(task, main), .waiting = waiting_of(leading_thread(main))};
  place.is_known = std::ranges::all_of(leading, [](const Process* process) {
    return process->is_examined || !process->threads[0].python.empty();
  });

  std::set<std::string> keys;
  for (const Process* process : leading) keys.insert(key_of(*process, leading_thread(*process)));
  place.key = joined(keys);
  if (!std::ranges::all_of(task.processes, &Process::is_complete)) return place;
  for (const Process& process : task.processes) {
    for (const Thread& thread : process.threads) keys.insert(key_of(process, thread));
    place.threads += process.threads.size();
  }
  place.full_key = joined(keys);
  return place;
}

std::vector<const Process*> leading_processes(const Task& task) {
  static const std::set<std::string_view> kShells{"sh", "dash", "bash", "zsh"};
  std::set<pid_t> parents;
  for (const Process& process : task.processes) parents.insert(process.parent);
  std::vector<const Process*> leading;
  std::set<pid_t> working;
  for (const Process& process : task.processes) {
    const bool is_helper = working.contains(process.parent);
    const Thread& main = process.threads[0];
    // A shell waits for its children on plain pipes too, but not on named ones or on sockets.
    const bool is_shell = kShells.contains(process.name) &&
                          (main.awaited.empty() || main.awaited[0].starts_with("pipe:")) &&
                          main.wait_channel != "wait_for_partner";
    const bool only_waits =
        parents.contains(process.id.pid) && (main.blocked == Blocked::child || is_shell);
    if (is_helper || !only_waits) working.insert(process.id.pid);
    if (!is_helper && !only_waits) leading.push_back(&process);
  }
  if (leading.empty()) leading.push_back(task.processes.data());
  return leading;
}

const Process& main_process(const Task& task) {
  // The rest of a pipeline waits for the one that is stuck. And what a script runs beside the
  // program, such as a loop that logs, is smaller than the program.
  const auto weight = [](const Process* process) {
    const std::vector<std::string>& awaited = process->threads[0].awaited;
    const bool is_in_pipeline = process->threads[0].blocked == Blocked::pipe &&
                                (awaited.empty() || awaited[0].starts_with("pipe:"));
    return std::pair{!is_in_pipeline || process->threads[0].wait_channel == "wait_for_partner",
                     process->rss};
  };
  return *std::ranges::max(leading_processes(task), {}, weight);
}

const Thread& leading_thread(const Process& process) {
  if (!waits_for_thread(process.threads[0])) return process.threads[0];
  const auto other = std::ranges::find_if(process.threads, [](const Thread& thread) {
    return !thread.python.empty() && is_in_collective(thread);
  });
  return other != process.threads.end() ? *other : process.threads[0];
}

bool waits_for_thread(const Thread& thread) {
  return thread.blocked == Blocked::lock && has_called(thread, {"/threading.py"}) &&
         !has_called(thread, {kDataLoader});
}

bool waits_for_worker(const Thread& thread) {
  return thread.state == 'S' &&
         has_called(thread, {kDataLoader, "/multiprocessing/pool.py", "/futures/_base.py"});
}

bool is_in_collective(const Thread& thread) {
  // DistributedDataParallel waits for the gradients of the others at the end of the backward pass.
  // On a GPU, the main thread sleeps there while another one runs the pass.
  const bool waits_in_backward =
      thread.state == 'S' && (thread.native.empty() || thread.blocked == Blocked::lock) &&
      !thread.python.empty() && thread.python[0].function == "_engine_run_backward";
  if (waits_in_backward) return true;
  return std::ranges::any_of(thread.native, is_native_collective) ||
         std::ranges::any_of(thread.python, is_python_collective);
}

// NCCL's calls return at once, and a rank then waits for its device.
bool is_native_collective(const Frame& frame) {
  static constexpr auto kStarts = std::to_array<std::string_view>(
      {"c10d::", "gloo::", "nccl", "MPI_", "PMPI_", "pthread_barrier_wait", "cudaStreamSynchronize",
       "cudaDeviceSynchronize", "cudaEventSynchronize", "cuStreamSynchronize", "cuCtxSynchronize",
       "cuEventSynchronize", "hipStreamSynchronize", "hipDeviceSynchronize", "hipEventSynchronize",
       "cudaMemcpy", "c10::cuda::memcpy_and_sync", "c10::cuda::device_synchronize"});
  return !frame.function.ends_with("MPI_Wtime") && std::ranges::any_of(kStarts, [&](auto start) {
    return frame.function.starts_with(start);
  });
}

bool is_own_python(const Frame& frame) {
  return !contains(frame.file, "/lib/python") && !frame.file.starts_with("<frozen");
}
bool is_own_native(const Frame& frame) {
  return frame.line != 0 && has_name(frame) && !frame.file.starts_with("/usr/") &&
         !frame.file.starts_with("/rustc/");
}

bool is_c_library(const Frame& frame) {
  const std::string name = base_name(frame.file);
  return name.starts_with("libc.so") || name.starts_with("libc-") ||
         name.starts_with("libpthread") || name.starts_with("ld-") || name == "[vdso]";
}

}  // namespace tether::stacks
