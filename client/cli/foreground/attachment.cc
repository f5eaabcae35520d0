// The user must be able to detach even if the task does not read and no daemon answers. So the main
// thread only reads keys and signals, and other threads, which are never joined, do the rest.
#include "client/cli/foreground/attachment.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "client/cli/args/command.h"
#include "client/cli/foreground/own_signals.h"
#include "client/cli/output/console.h"
#include "client/cli/output/terminal.h"
#include "client/cli/screen/screen_modes.h"

namespace tether::cli {
namespace {

// How long our exit waits for keys that are on their way, and for a write to the screen.
constexpr std::chrono::seconds kPartingTime{1};
// The rows that the command line and our greeting take.
constexpr unsigned kGreetingRows = 2;
constexpr std::size_t kReadSize = 64 << 10;

sigset_t signals_of_attach() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH})
    ::sigaddset(&signals, signal);
  return signals;
}

// Empty at the end of stdin.
std::string read_stdin() {
  std::string keys(kReadSize, '\0');
  ssize_t got = 0;
  while ((got = ::read(STDIN_FILENO, keys.data(), keys.size())) < 0 &&
         (errno == EINTR || errno == EAGAIN)) {
    pollfd readable{.fd = STDIN_FILENO, .events = POLLIN};
    ::poll(&readable, 1, -1);
  }
  keys.resize(static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
  return keys;
}

class Attachment {
 public:
  Attachment(const Target& task, const Terminal& terminal, AttachmentOptions options)
      : task_(task), terminal_(terminal), options_(std::move(options)) {
    if (!wake_) common::throw_errno("cannot make an eventfd");
  }

  [[noreturn]] void run() {
    keyboard_.enter();
    if (has_keyboard_) {
      tell(fmt::format("attached to {}; {} detaches", options_.label, options_.detach_key.name()));
    }
    start([this] { show_output(); });
    start([this] { has_keyboard_ ? pass_keys() : pass_stdin(); });
    for (;;) {
      std::array<pollfd, 3> watched{{{.fd = signals_.get(), .events = POLLIN},
                                     {.fd = wake_.get(), .events = POLLIN},
                                     {.fd = has_keyboard_ ? STDIN_FILENO : -1, .events = POLLIN}}};
      if (::poll(watched.data(), watched.size(), -1) <= 0) continue;
      if (watched[0].revents != 0) on_signal();
      if (watched[1].revents != 0) exit_with(given_end());
      if (watched[2].revents != 0) on_keys(read_stdin());
    }
  }

 private:
  struct End {
    std::string message;
    int exit_code = 0;
    int signal = 0;  // To die by.
  };

  // ---- The main thread.

  template <typename Work>
  void start(Work work) {
    std::thread{[this, work] {
      try {
        work();
      } catch (const std::exception& error) {
        give_end({error.what(), kExitFailed});
      }
    }}.detach();
  }

  void on_signal() {
    signalfd_siginfo info{};
    if (::read(signals_.get(), &info, sizeof info) <= 0) return;
    if (info.ssi_signo != SIGWINCH) exit_with({.signal = static_cast<int>(info.ssi_signo)});
    start([this] {
      const std::lock_guard lock{size_mutex_};
      if (const std::optional<TerminalSize> size = terminal_size()) terminal_.resize(*size);
    });
  }

  void on_keys(const std::string& keys) {
    const std::size_t detach_at = options_.detach_key.find_in(keys);
    std::unique_lock lock{mutex_};
    unsent_.append(keys, 0, detach_at);
    changed_.notify_all();
    if (!keys.empty() && detach_at == std::string::npos) return;
    const bool is_sent =
        changed_.wait_for(lock, kPartingTime, [this] { return unsent_.empty() && !is_sending_; });
    lock.unlock();
    exit_with({fmt::format("detached from {}, which runs on{}", options_.label,
                           is_sent ? "" : "; it has not taken your last keys")});
  }

  End given_end() {
    const std::lock_guard lock{mutex_};
    return end_.value_or(End{});
  }

  [[noreturn]] void exit_with(const End& end) {
    // It is never unlocked, so that nothing more is drawn.
    const bool has_screen = screen_mutex_.try_lock_for(kPartingTime);
    if (has_screen) reset_screen();
    keyboard_.close();
    if (has_screen && !end.message.empty())
      end.exit_code != 0 ? say(end.message) : tell(end.message);
    if (end.signal != 0) take_default_action(end.signal);
    ::_exit(end.signal != 0 ? 128 + end.signal : end.exit_code);
  }

  // ---- Any thread.

  void tell(const std::string& message) const {
    if (!options_.quiet) say(message);
  }

  // The first one counts.
  void give_end(End end) {
    const std::lock_guard lock{mutex_};
    if (!end_) end_ = std::move(end);
    ::eventfd_write(wake_.get(), 1);
  }

  // The caller holds screen_mutex_.
  void reset_screen() {
    if (::isatty(STDOUT_FILENO) != 1) return;
    const bool ends_line = std::exchange(is_mid_line_, false) && !modes_.on_alternate_screen();
    write_fully(STDOUT_FILENO, modes_.leave() + (ends_line ? "\r\n" : ""));
  }

  // ---- The other threads.

  void show_output() {
    unsigned attempt = 0;
    terminal_.read([&](const TerminalOutput& output) {
      const std::lock_guard lock{screen_mutex_};
      if (output.is_backlog) {
        show_backlog(output.data);
      } else {
        if (output.attempt != attempt) {
          reset_screen();
          tell(fmt::format("{} has restarted, and this is attempt {}", options_.label,
                           output.attempt));
        }
        modes_.feed(output.data);
        draw(output.data);
      }
      attempt = output.attempt;
    });
    const GroupStatus group = task_.wait();
    const auto task = std::ranges::find(group.tasks, terminal_.task(), &TaskStatus::name);
    if (task == group.tasks.end()) return give_end({options_.label + " has ended"});
    give_end({fmt::format(
        "{} has ended: {}", options_.label,
        task->failure ? task->failure->message : std::string{to_string(task->state)})});
  }

  void show_backlog(std::string_view backlog) {
    const unsigned rows = addressable_terminal_size().value_or(TerminalSize{}).rows;
    draw(modes_.replay(backlog, std::max(rows, kGreetingRows + 1) - kGreetingRows));
    const std::lock_guard lock{mutex_};
    has_shown_backlog_ = true;
    changed_.notify_all();
  }

  void draw(std::string_view data) {
    if (data.empty()) return;
    if (!write_fully(STDOUT_FILENO, data)) {
      if (errno == EPIPE) return give_end({.signal = SIGPIPE});
      common::throw_errno("cannot write to stdout");
    }
    is_mid_line_ = !data.ends_with('\n');
  }

  void pass_keys() {
    std::unique_lock lock{mutex_};
    for (;;) {
      changed_.wait(lock, [this] { return !unsent_.empty(); });
      const std::string keys = std::exchange(unsent_, {});
      is_sending_ = true;
      lock.unlock();
      terminal_.type(keys);
      lock.lock();
      is_sending_ = false;
      changed_.notify_all();
    }
  }

  // From a pipe or a file every byte is passed on, and the end detaches.
  void pass_stdin() {
    {
      std::unique_lock lock{mutex_};
      changed_.wait(lock, [this] { return has_shown_backlog_; });
    }
    for (std::string keys; !(keys = read_stdin()).empty();) {
      if (terminal_.type(keys)) continue;
      return give_end(
          {options_.label + " is not running, and has not had all of stdin", kExitFailed});
    }
    give_end({});
  }

  const Target& task_;
  const Terminal& terminal_;
  const AttachmentOptions options_;
  const bool has_keyboard_ = ::isatty(STDIN_FILENO) == 1;
  const common::Fd signals_ = take_over_signals(signals_of_attach());
  const common::Fd wake_{::eventfd(0, EFD_CLOEXEC)};
  RawTerminal keyboard_;
  std::mutex size_mutex_;  // Held from reading a size to sending it, so that the latest comes last.

  std::timed_mutex screen_mutex_;  // Guards the next two, and stdout.
  ScreenModes modes_;
  bool is_mid_line_ = false;

  std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  std::string unsent_;
  bool is_sending_ = false;
  bool has_shown_backlog_ = false;
  std::optional<End> end_;
};

}  // namespace

void run_attached(const Target& task, const Terminal& terminal, AttachmentOptions options) {
  Attachment{task, terminal, std::move(options)}.run();
}

}  // namespace tether::cli
