#include "daemon/helpers/stacks/collect.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <system_error>
#include <thread>

#include <fmt/format.h>
#include "common/fd.h"
#include "common/os/launched_ranks.h"
#include "common/ranks.h"
#include "common/text.h"
#include "daemon/helpers/stacks/observe.h"
#include "daemon/helpers/stacks/python.h"
#include "daemon/helpers/stacks/unwinder.h"

namespace tether::stacks {
namespace {

constexpr std::size_t kLongestCommand = 200;

std::size_t worker_count() {
  return std::clamp<std::size_t>(2 * std::thread::hardware_concurrency(), 4, 32);
}

// Works in three rounds, so that what it has at any moment is the most useful: the state of every
// task, then the frames of every main thread, then those of the other threads.
class Collector : public std::enable_shared_from_this<Collector> {
 public:
  Collector(const std::vector<Subject>& subjects, Clock::time_point deadline)
      : subjects_(subjects), deadline_(deadline), tasks_(subjects.size()) {}

  Collection run() {
    std::unique_lock lock{mutex_};
    for (std::size_t i = 0; i < tasks_.size(); ++i)
      jobs_.emplace_back([this, i] { list_processes(i); });
    // A task that cannot even be listed must not use up the time of the others.
    work_until(Clock::now() + (deadline_ - Clock::now()) / 2, lock);
    const std::vector<Process*> processes = rarest_first();
    for (Process* process : processes) jobs_.emplace_back([this, process] { examine(*process); });
    work_until(deadline_, lock);
    return result();
  }

 private:
  void work_until(Clock::time_point limit, std::unique_lock<std::mutex>& lock) {
    for (std::size_t i = std::min(jobs_.size(), worker_count()); i > 0; --i) {
      try {
        std::thread{[self = shared_from_this()] { self->work(); }}.detach();
      } catch (const std::system_error&) {
        break;  // The threads that did start take all the jobs.
      }
    }
    idle_.wait_until(lock, limit, [this] { return jobs_.empty() && busy_ == 0; });
  }

  void work() {
    std::unique_lock lock{mutex_};
    while (!jobs_.empty() && Clock::now() < deadline_) {
      const std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      ++busy_;
      lock.unlock();
      try {
        job();
      } catch (const std::exception&) {
        // Out of threads or memory: the process keeps what is known of it so far.
      }
      lock.lock();
      --busy_;
    }
    idle_.notify_all();
  }

  void list_processes(std::size_t index) {
    std::vector<Task> tasks;
    for (const auto& [name, found] : parts_of(subjects_[index])) {
      Task& task = tasks.emplace_back(Task{.name = name});
      for (std::size_t i = 0; i < found.size() && task.processes.size() < kMostProcesses; ++i) {
        if (std::optional<Process> process = observe(found[i]))
          task.processes.push_back(std::move(*process));
      }
      if (found.size() > kMostProcesses)
        note(fmt::format("Only the first {} processes of a task are shown.", kMostProcesses));
    }
    const std::lock_guard lock{mutex_};
    tasks_[index] = std::move(tasks);
  }

  // Orders the processes so that one of each kind comes first. If time runs out, a process that
  // differs from the rest has then been examined.
  std::vector<Process*> rarest_first() {
    const auto looks = [](const Process& process) {
      return process.name + process.threads[0].state + process.threads[0].wait_channel;
    };
    std::map<std::string, std::vector<Process*>> alike;
    for (std::vector<Task>& tasks : tasks_) {
      for (Task& task : tasks) {
        for (Process& process : task.processes) alike[looks(process)].push_back(&process);
      }
    }
    std::vector<Process*> order;
    for (std::size_t turn = 0; !alike.empty(); ++turn) {
      for (const auto& [key, processes] : alike) order.push_back(processes[turn]);
      std::erase_if(alike, [&](const auto& entry) { return entry.second.size() == turn + 1; });
    }
    return order;
  }

  // A job works on a copy, since the result may be taken at any moment. One job at a time has a
  // process, so it may read the original without the lock.
  void publish(const Process& copy, Process& shared) {
    const std::lock_guard lock{mutex_};
    shared = copy;
  }

  void examine(Process& shared) {
    Process process = shared;
    std::string arguments =
        common::read_file(proc_path(process.id.pid, "cmdline"), 4096).value_or("");
    const std::string program = arguments.substr(0, arguments.find('\0'));
    while (arguments.ends_with('\0')) arguments.pop_back();
    std::ranges::replace(arguments, '\0', ' ');
    if (!arguments.empty()) process.command = common::shorten(arguments, kLongestCommand);
    for (Thread& thread : observe_other_threads(process))
      process.threads.push_back(std::move(thread));
    if (process.threads.size() == kMostThreads)
      note(fmt::format("Only the first {} threads of a process are shown.", kMostThreads));
    publish(process, shared);

    Unwinder unwinder{process.id, frames_};
    if (!unwinder.error().empty()) {
      process.note = "no frames: " + unwinder.error();
    } else if (runs_python(process.id.pid)) {
      examine_python(process, program);
      publish(process, shared);
    }
    process.threads[0].native = unwinder.frames(process.threads[0]);
    process.is_examined = true;
    process.is_complete = process.threads.size() == 1 || !unwinder.error().empty();
    publish(process, shared);
    if (process.is_complete) return;
    const std::lock_guard lock{mutex_};
    jobs_.emplace_back([this, &shared] { examine_other_threads(shared); });
  }

  void examine_python(Process& process, const std::string& program) {
    const std::optional<std::string> py_spy = find_py_spy(process.id.pid, program);
    if (!py_spy) {
      note(
          "Python frames are missing because py-spy is not installed. Install it in PATH or beside "
          "the interpreter: pip install py-spy.");
      return;
    }
    // py-spy gets an earlier deadline than ours, so that it is reaped before we exit.
    const PythonStacks found =
        python_stacks(*py_spy, process.id.pid, Clock::now() + (deadline_ - Clock::now()) * 9 / 10);
    if (!found.error.empty()) process.note = "no Python frames: " + found.error;
    add_python_frames(found.threads, process);
  }

  void examine_other_threads(Process& shared) {
    Unwinder unwinder{shared.id, frames_};
    for (std::size_t i = 1; i < shared.threads.size(); ++i) {
      if (Clock::now() >= deadline_) return;
      if (shared.threads[i].id == 0) continue;
      std::vector<Frame> frames = unwinder.frames(shared.threads[i]);
      const std::lock_guard lock{mutex_};
      shared.threads[i].native = std::move(frames);
    }
    const std::lock_guard lock{mutex_};
    shared.is_complete = true;
  }

  void note(std::string text) {
    const std::lock_guard lock{mutex_};
    notes_.insert(std::move(text));
  }

  Collection result() const {
    Collection collection{.notes = {notes_.begin(), notes_.end()}};
    for (const std::vector<Task>& tasks : tasks_) {
      std::ranges::copy_if(tasks, std::back_inserter(collection.tasks),
                           [](const Task& task) { return !task.processes.empty(); });
    }
    bool is_short = !jobs_.empty() || busy_ > 0;
    for (Task& task : collection.tasks) {
      for (Process& process : task.processes) {
        is_short |= !process.is_complete;
        if (!process.is_complete && process.note.empty())
          process.note = "frames are missing: time ran out";
      }
    }
    if (is_short)
      collection.notes.emplace_back(
          "Time ran out, so some threads show only their state and wait channel.");
    return collection;
  }

  const std::vector<Subject> subjects_;
  const Clock::time_point deadline_;
  FrameCache frames_;

  std::mutex mutex_;
  std::condition_variable idle_;
  std::deque<std::function<void()>> jobs_;
  std::size_t busy_ = 0;
  std::vector<std::vector<Task>> tasks_;  // For each subject.
  std::set<std::string> notes_;
};

std::vector<Part> tree_of(const Subject& subject) {
  const std::optional<os::Process> root = os::find_process(subject.process);
  if (!root) return {};
  Part part{subject.name, {*root}};
  std::set<pid_t> inside{root->id.pid};
  for (os::Process& process : os::descendants_of(root->id)) {
    if (!inside.contains(process.parent) || std::ranges::count(subject.apart, process.id.pid) > 0)
      continue;
    inside.insert(process.id.pid);
    part.processes.push_back(std::move(process));
  }
  return {std::move(part)};
}

}  // namespace

std::vector<Part> parts_of(const Subject& subject) {
  if (subject.is_tree) return tree_of(subject);
  if (!subject.below) {
    const std::optional<os::Process> one = os::find_process(subject.process);
    return one ? std::vector<Part>{{subject.name, {*one}}} : std::vector<Part>{};
  }
  std::vector<os::Process> all = os::descendants_of(subject.process);
  std::vector<Part> parts;
  for (auto& [rank, processes] : os::launched_ranks(all)) {
    parts.push_back({common::rank_label(subject.name, rank), std::move(processes)});
  }
  if (parts.empty()) parts.push_back({subject.name, std::move(all)});
  return parts;
}

Collection collect(const std::vector<Subject>& subjects, Clock::time_point deadline) {
  return std::make_shared<Collector>(subjects, deadline)->run();
}

}  // namespace tether::stacks
