// Any write, and any call to the daemon, may block for ever, and signals must work even then. So
// the main thread only watches and decides, and other threads do all that can block. None is ever
// joined: the process exits under them.
#include "client/cli/foreground/foreground.h"

#include <fmt/format.h>

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <future>
#include <thread>

#include "client/cli/args/command.h"
#include "client/cli/batch/feeder.h"
#include "client/cli/foreground/input_choice.h"
#include "client/cli/foreground/own_signals.h"
#include "client/cli/foreground/relay.h"
#include "client/cli/foreground/requeue.h"
#include "client/cli/output/batch_summary.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "client/cli/output/terminal.h"
#include "common/fd.h"
#include "common/signals.h"
#include "common/user_signals.h"
#include "tether/error.h"

namespace tether::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// How long the daemon has to accept an interrupt or a pause. It is safe to give up and exit, since
// the daemon interrupts an attached group when this process dies.
constexpr auto kAnswerTime = 3s;
// After an interrupted group has ended, how long a write of its remaining output may block.
constexpr auto kStalledOutputTime = 1s;
// How long after the output pipe has closed the group is interrupted. A reader such as `head` often
// exits just as the group is ending by itself.
constexpr auto kClosedPipeTime = 100ms;
// When a stop has taken this long, the user is told that we are waiting for it.
constexpr auto kSlowStopTime = 1s;
// How long a signal waits before it is passed on. If its sender goes through all processes, it has
// reached the keepers by then, and they know that their tasks have it already.
constexpr auto kSenderTime = 200ms;
// How long Slurm has to answer at the end of a run.
constexpr auto kRequeueTime = 60s;

template <typename Work>
std::shared_future<void> in_background(Work work) {
  std::packaged_task<void()> task{std::move(work)};
  std::shared_future<void> done = task.get_future();
  std::thread{std::move(task)}.detach();
  return done;
}

sigset_t signals_of_run() {
  sigset_t signals = common::user_signals();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH, SIGCONT}) {
    ::sigaddset(&signals, signal);
  }
  return signals;
}

// `fd` if it has a reader that could leave, else -1, which poll(2) skips.
int if_pipe(int fd) {
  struct stat info {};
  return ::fstat(fd, &info) == 0 && (S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode)) ? fd : -1;
}

// timeout(1) signals its child and then its whole process group, which is one request, not two.
bool is_from_timeout(const signalfd_siginfo& info) {
  return common::read_file(fmt::format("/proc/{}/comm", info.ssi_pid)) == "timeout\n";
}

class Foreground {
 public:
  Foreground(const Client& client, GroupSpec spec, ForegroundOptions options)
      : client_(client), spec_(std::move(spec)), options_(std::move(options)) {
    if (!wake_) common::throw_errno("cannot make an eventfd");
  }

  [[noreturn]] void run() {
    if (reads_keyboard()) terminal_.enter();
    in_background([this] { run_group(); });
    for (;;) {
      poll_once();
      if (finished_) exit_with(exit_code_);
      check_stop();
    }
  }

 private:
  // A request to the daemon to stop the group, and how far it has come.
  struct Stop {
    Clock::time_point asked_at = Clock::now();
    std::atomic<bool> taken = false;
    std::atomic<bool> ended = false;
  };

  bool has_task(bool (*test)(const TaskSpec&)) const {
    return std::any_of(spec_.tasks.begin(), spec_.tasks.end(), test);
  }
  bool reads_keyboard() const {
    return has_task([](const TaskSpec& task) { return task.terminal && task.open_stdin; });
  }
  void wake() const { ::eventfd_write(wake_.get(), 1); }

  // ---- The main thread.

  void poll_once() {
    std::array<pollfd, 4> watched{{{.fd = signals_.get(), .events = POLLIN},
                                   {.fd = wake_.get(), .events = POLLIN},
                                   {.fd = pipes_[0]},
                                   {.fd = pipes_[1]}}};
    int timeout = -1;
    if (const auto deadline = std::exchange(next_check_, std::nullopt)) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline - Clock::now());
      timeout = static_cast<int>(std::max(left, 0ms).count());
    }
    if (::poll(watched.data(), watched.size(), timeout) <= 0) return;

    if (eventfd_t count = 0; watched[1].revents != 0) ::eventfd_read(wake_.get(), &count);
    if (watched[2].revents != 0 || watched[3].revents != 0) {
      pipes_ = {-1, -1};
      pipe_closed_at_ = Clock::now();
    }
    signalfd_siginfo info{};
    if (watched[0].revents != 0 && ::read(signals_.get(), &info, sizeof info) > 0) on_signal(info);
  }

  // Whether `deadline` has passed. If not, poll_once() returns when it does.
  bool is_past(Clock::time_point deadline) {
    if (Clock::now() >= deadline) return true;
    next_check_ = std::min(next_check_.value_or(deadline), deadline);
    return false;
  }

  void on_signal(const signalfd_siginfo& info) {
    const int signal = static_cast<int>(info.ssi_signo);
    if (signal == SIGTERM && !options_.requeued_job.empty()) {
      in_background([this] { requeuer_.on_sigterm(); });
    }
    if (common::is_user_signal(signal)) {
      queue_call([signal, due = Clock::now() + kSenderTime](const Group& group) {
        std::this_thread::sleep_until(due);
        group.signal(signal);
      });
    } else if (signal == SIGTSTP) {
      suspend();
    } else if (signal == SIGWINCH || signal == SIGCONT) {
      follow_size();
    } else if (signal == SIGPIPE) {
      write_error_ = EPIPE;
    } else if (signals_seen_ == 0 || asks_to_hurry(info)) {
      // Ends the line on which the terminal has shown "^C".
      if (signal == SIGINT && info.ssi_code == SI_KERNEL && !options_.quiet &&
          ::isatty(STDERR_FILENO) == 1) {
        line_entered_ = true;
        in_background(begin_fresh_line);
      }
      on_stop_signal(signal);
    }
  }

  // Only a Ctrl-C does. Slurm sends SIGTERM twice, and a terminal that closes SIGHUP, and neither
  // means to cut the grace short.
  bool asks_to_hurry(const signalfd_siginfo& info) const {
    return info.ssi_signo == SIGINT && (fatal_signal_ != SIGINT || !is_from_timeout(info));
  }

  void on_stop_signal(int signal) {
    fatal_signal_ = signal;
    if (++signals_seen_ > 2) exit_with(kExitOwnFailure);
    stop("tether run got " + common::signal_name(signal), signals_seen_ == 2);
  }

  void stop(std::string reason, bool force) {
    stop_ = std::make_shared<Stop>();
    in_background([this, stop = stop_, reason = std::move(reason), force] {
      const Group& group = group_.get();
      group.interrupt(reason, {.force = force});
      stop->taken = true;
      if (!group.wait_for(kSlowStopTime)) {
        if (!force && !options_.quiet && signals_seen_ == 1) {
          in_background([id = group.id()] {
            say(fmt::format("waiting for group {} to stop; Ctrl-C (SIGINT) kills it now", id));
          });
        }
        group.wait();
      }
      progress_at_ = Clock::now();
      stop->ended = true;
      wake();
    });
  }

  void check_stop() {
    if (!stop_) {
      const int error = write_error_;
      if (error == EPIPE || (pipe_closed_at_ && is_past(*pipe_closed_at_ + kClosedPipeTime))) {
        stopped_for_pipe_ = true;
        stop("the output pipe of tether run was closed", false);
      } else if (error != 0) {
        stop("tether run could not write its output: " + common::error_text(error), false);
      } else {
        return;
      }
    }
    if (!stop_->taken && is_past(stop_->asked_at + kAnswerTime)) {
      in_background([] {
        say("the daemon does not answer; it will interrupt the group when it is back");
      }).wait_for(kStalledOutputTime);
      exit_with(kExitOwnFailure);
    }
    // Output that is still unwritten is abandoned only if a signal asked us to stop.
    if (stop_->ended && signals_seen_ > 0 &&
        (signals_seen_ > 1 ? is_past(stop_->asked_at + kStalledOutputTime)
                           : is_past(progress_at_.load() + kStalledOutputTime))) {
      in_background([this] { stop_private_daemon(); }).wait_for(kAnswerTime);
      exit_with(kExitOwnFailure);
    }
  }

  void suspend() {
    queue_call([](const Group& group) { group.pause(); }).wait_for(kAnswerTime);
    terminal_.leave();
    take_default_action(SIGTSTP);
    // A shell continues a stopped job to deliver SIGTERM or SIGHUP. We may then be in the
    // background,
    // and must not change the terminal's mode.
    sigset_t pending;
    ::sigpending(&pending);
    const bool dying =
        ::sigismember(&pending, SIGTERM) == 1 || ::sigismember(&pending, SIGHUP) == 1;
    if (reads_keyboard() && !dying) terminal_.enter();
    queue_call([](const Group& group) { group.resume(); });
  }

  void follow_size() {
    if (const std::optional<TerminalSize> size = terminal_size();
        size && has_task([](const TaskSpec& task) { return task.terminal.has_value(); })) {
      queue_call([size = *size](const Group& group) { group.resize_terminal(size); });
    }
  }

  // Makes a call in the background, after those that were queued before. An error is ignored, since
  // a group that is stopping refuses such calls.
  template <typename Call>
  std::shared_future<void> queue_call(Call call) {
    return last_call_ = in_background([this, call, before = last_call_]() mutable {
             if (before.valid()) std::exchange(before, {}).wait();
             call(group_.get());
           });
  }

  [[noreturn]] void exit_with(int exit_code) {
    terminal_.close();
    if (fatal_signal_ == SIGTERM && !options_.requeued_job.empty()) {
      in_background([this] { requeuer_.on_stopped(); }).wait_for(kRequeueTime);
    }
    // A closed pipe is no failure if the group ended by itself with nothing more to say.
    const bool by_pipe = write_error_ == EPIPE || (stopped_for_pipe_ && !ended_by_itself_);
    if (const int signal = fatal_signal_ != 0 ? fatal_signal_ : by_pipe ? SIGPIPE : 0) {
      take_default_action(signal);
      exit_code = 128 + signal;  // Reached as pid 1, which a default action does not kill.
    }
    ::_exit(exit_code);
  }

  // ---- The other threads.

  void run_group() {
    try {
      exit_code_ = report(follow(submit()));
    } catch (const NothingToRun&) {
      exit_code_ = 0;
    } catch (const std::exception& error) {
      terminal_.close();
      say(error.what());
    }
    try {
      stop_private_daemon();
    } catch (const Error& error) {
      say(error.what());
    }
    finished_ = true;
    wake();
  }

  Group submit() {
    const bool has_more_items = options_.more_items != nullptr;
    const SubmitOptions how{.attached = true,
                            .hold_output = true,
                            .parent = options_.parent,
                            .more_items = has_more_items,
                            .join_streams = !options_.choice.needs_streams &&
                                            options_.form.joins_streams(spec_, has_more_items),
                            .keep_output = options_.form.is_grouped()};
    Group group = options_.start ? options_.start(how)
                  : options_.beside.empty()
                      ? client_.submit(spec_, how)
                      : client_.exec(client_.target(options_.beside), spec_.tasks.front(), how);
    submitted_.set_value(group);
    if (options_.more_items) in_background([this, group] { feed(group); });
    if (fed_) {
      in_background([this, group] {
        // Other tasks may run on when this one takes no more, and Ctrl-C must then work again.
        try {
          relay_input(group, [this] { line_entered_ = echoes_input_; });
        } catch (const Error&) {
          terminal_.close();
          throw;
        }
        terminal_.close();
      });
    }
    return group;
  }

  // How the input has ended is told with the group's outcome.
  void feed(const Group& group) const {
    try {
      feed_items(group, *options_.more_items,
                 {.submitted = spec_.tasks[0].items.size(),
                  .ahead = kRunAhead,
                  .at_once = spec_.max_parallel});
    } catch (const std::exception& error) {
      group.interrupt(std::string{"tether run could not pass its items on: "} + error.what());
    }
  }

  std::optional<PromptOptions> prompt_options() {
    if (!fed_) return std::nullopt;
    return PromptOptions{.task_index = fed_->index,
                         .through_pipe = ::isatty(STDIN_FILENO) == 1,
                         .was_entered = [this] { return line_entered_.exchange(false); },
                         .screen_size = addressable_terminal_size};
  }

  GroupStatus follow(const Group& group) {
    const bool is_batch = options_.start
                              ? group.summary().batch
                              : has_task([](const TaskSpec& task) { return !task.items.empty(); });
    OutputRelay relay{{.form = options_.form,
                       .choice = options_.choice,
                       .notices = !options_.quiet && !options_.json,
                       .progress_line = is_batch && !options_.quiet && !reads_keyboard(),
                       .on_progress = [this] { progress_at_ = Clock::now(); },
                       .on_write_error =
                           [this](int error) {
                             write_error_ = error;
                             wake();
                           },
                       .prompt = prompt_options(),
                       .on_several_tasks = [this] { terminal_.return_at_newlines(); }}};
    const std::optional<GroupStatus> ended = relay.follow(group);
    output_lost_ = relay.lost_output();
    return ended && !options_.json ? *ended : group.wait();
  }

  // Returns the exit code.
  int report(const GroupStatus& group) {
    terminal_.close();
    ended_by_itself_ = group.state != GroupState::interrupted;
    const bool pipe_closed = stopped_for_pipe_ || write_error_ == EPIPE;
    if (options_.json) {
      write_fully(STDERR_FILENO, group_json(group));
    } else if (ended_by_itself_ || !pipe_closed) {
      if (!options_.quiet) show_hidden_culprit(options_.choice, group_.get(), group);
      say_outcome(group, options_.quiet, !options_.stop_daemon, fed_ ? fed_->name : "");
      if (!options_.quiet) {
        say_failed_items(group, failed_items(group_.get(), group), !options_.stop_daemon);
      }
    }
    if (group.dropped_bytes > 0 && !output_lost_) {
      output_lost_ = true;
      say(counted(group.dropped_bytes, "byte", "bytes") + " of output dropped: the disk was full");
    }
    return output_lost_ ? kExitOwnFailure : group.exit_code.value_or(kExitOwnFailure);
  }

  void stop_private_daemon() const {
    if (options_.stop_daemon) client_.stop_daemon();
  }

  const Client& client_;
  const GroupSpec spec_;
  const ForegroundOptions options_;
  const std::optional<FedTask> fed_ = fed_task(spec_);
  // Our own terminal shows what is typed, and so ends the line of a prompt.
  const bool echoes_input_ = ::isatty(STDIN_FILENO) == 1 && !reads_keyboard();
  const common::Fd signals_ = take_over_signals(signals_of_run());
  const common::Fd wake_{::eventfd(0, EFD_CLOEXEC)};
  RawTerminal terminal_;
  std::promise<Group> submitted_;
  const std::shared_future<Group> group_ = submitted_.get_future();

  // Only the main thread uses these.
  std::array<int, 2> pipes_{if_pipe(STDOUT_FILENO), if_pipe(STDERR_FILENO)};
  std::optional<Clock::time_point> pipe_closed_at_;
  std::optional<Clock::time_point> next_check_;
  std::shared_ptr<Stop> stop_;
  std::shared_future<void> last_call_;
  int fatal_signal_ = 0;

  // Only the thread of run_group() uses this.
  bool output_lost_ = false;

  // Several threads use these.
  Requeuer requeuer_{options_.requeued_job, options_.quiet || options_.json};
  std::atomic<int> signals_seen_ = 0;
  std::atomic<bool> line_entered_ = false;
  std::atomic<bool> stopped_for_pipe_ = false;
  std::atomic<int> write_error_ = 0;
  std::atomic<Clock::time_point> progress_at_ = Clock::now();
  std::atomic<bool> ended_by_itself_ = false;
  std::atomic<int> exit_code_ = kExitOwnFailure;
  std::atomic<bool> finished_ = false;
};

}  // namespace

void run_in_foreground(const Client& client, GroupSpec spec, ForegroundOptions options) {
  Foreground{client, std::move(spec), std::move(options)}.run();
}

}  // namespace tether::cli
