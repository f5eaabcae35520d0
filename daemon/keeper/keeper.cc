#include "daemon/keeper/keeper.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <thread>

#include "common/os/clock.h"
#include "common/os/file_id.h"
#include "common/os/socket.h"
#include "common/os/unused_memory.h"
#include "common/text.h"
#include "common/user_signals.h"
#include "daemon/keeper/formats/record.h"
#include "daemon/keeper/notices.h"
#include "daemon/keeper/task/output_tail.h"
#include "daemon/keeper/task/owner.h"
#include "daemon/keeper/task/record_folder.h"
#include "daemon/keeper/tracing.h"

namespace tether::keeper {
namespace {

using namespace std::chrono_literals;

// How far a task may run ahead of whoever delivers its output.
constexpr std::uint64_t kLargestWindow = 4 << 20;
// Signs of life that nobody is waiting for are reported at most this often.
constexpr auto kNewsInterval = 1s;
constexpr auto kFirstReportDelay = 3ms;
// How often a keeper that has no daemon checks that the next daemon could find it.
constexpr auto kFileCheckInterval = 2s;
// How often it looks whether a late signal is due. It is told only of its own children's exits.
constexpr auto kLateSignalInterval = 20ms;
constexpr auto kExitDelay = 10ms;
constexpr int kMostSurvivorsNamed = 8;
// So long after the start, and after the last large piece of output, unused memory is released.
constexpr auto kRestDelay = 1s;
constexpr std::size_t kLargeOutput = 16 << 10;

// Tells of exits, and of the signals that users send to all processes. Negative on failure.
int signal_source() {
  static common::Fd source;
  if (!source) {
    sigset_t signals = common::user_signals();
    ::sigaddset(&signals, SIGCHLD);
    source.reset(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  }
  return source.get();
}

// The task can send to the socket too. Only a connection that the daemon's user has made is taken.
bool is_from_daemon(const os::Message& message) {
  if (message.data != kAttachMessage || message.passed.size() != 1) return false;
  const std::optional<os::Credentials> maker = os::peer_of(message.passed[0].get());
  return maker && maker->uid == ::geteuid();
}

std::chrono::nanoseconds to_duration(timeval time) {
  return std::chrono::seconds{time.tv_sec} + std::chrono::microseconds{time.tv_usec};
}

}  // namespace

Keeper::Keeper(Launch launch, Channel daemon, common::Fd record, Report claim, KeeperSocket& socket)
    : launch_(std::move(launch)),
      daemon_(std::move(daemon)),
      record_(std::move(record)),
      socket_(socket),
      report_(std::move(claim)),
      log_(record_name(launch_), launch_.log_limit(), report_, [this] { return save(); }),
      tree_({report_.keeper().pid(), report_.keeper().start_ticks()}) {
  if (launch_.hold_output()) log_.keep_from(delivered_ = 0);
  if (launch_.has_kill_unless_renewed()) kill_at_ = Time{launch_.kill_unless_renewed()};
}

Channel Keeper::run() {
  try {
    start();
  } catch (const SpawnError& error) {
    report_.mutable_spawn_error()->set_message(common::shorten(error.what(), 1500));
    report_.mutable_spawn_error()->set_not_found(error.not_found);
    no_children_ = true;
  }
  while (!no_children_) {
    note_holding();
    send_report();
    wait_and_serve();
  }
  finish();
  if (report_.stays()) return std::move(daemon_);
  leave_home();
  // To close the rest and exit takes as much CPU time as a stop does, so it waits until the other
  // keepers of a stopping group have reported.
  if (!daemon_.has_unsent()) std::this_thread::sleep_for(kExitDelay);
  return {};
}

// Lets go of all files, so that their file system can be unmounted at once.
void Keeper::leave_home() {
  record_.reset();
  log_.close();
  if (io_) io_->close_plain_log();
  [[maybe_unused]] const int left = ::chdir("/");
}

void Keeper::start() {
  if (os::monotonic_now() >= kill_at_) {
    report_.set_was_not_renewed(true);
    throw SpawnError{"its node's lease ended before it could start"};
  }
  if (signal_source() < 0) fail_spawn("cannot watch its processes");
  if (!socket_.open(launch_) && !launch_.record_optional()) {
    fail_spawn("cannot make " + launch_.socket_path());
  }
  if (!make_scratch_folder(launch_)) {
    fail_spawn("cannot make the folder " + launch_.scratch_folder());
  }
  io_.emplace(launch_, log_, report_);

  report_.set_started_at(os::monotonic_now().count());
  report_.set_started_wall(os::wall_now().count());
  const pid_t pid =
      start_first_process(launch_, io_->child_ends(), confinement_.make(launch_.cgroup()).get());
  io_->close_child_input();
  report_.mutable_first()->set_pid(pid);
  tree_.set_first({pid});
  rest_at_ = Time{report_.started_at()} + kRestDelay;
  if (launch_.is_item()) reports_from_ = Time{report_.started_at()} + kFirstReportDelay;
}

// Puts the first process into the record, before anybody hears of it or it is signalled. An item
// that is over by then is spared this. The pid is that process's until we reap it.
void Keeper::identify_first() {
  if (!report_.has_first() || report_.has_exit() || std::exchange(is_first_identified_, true))
    return;
  if (const auto first = os::find_process_even_if_hidden(report_.first().pid())) {
    tree_.set_first(first->id);
    report_.mutable_first()->set_start_ticks(first->id.start_ticks);
  }
  save();
}

void Keeper::wait_and_serve() {
  enum Source { children, daemon, socket, out, err, in };
  const bool held = report_.held();
  const auto daemon_events = static_cast<short>(POLLIN | (daemon_.has_unsent() ? POLLOUT : 0));
  std::array<pollfd, 6> fds{{{signal_source(), POLLIN},
                             {daemon_.fd(), daemon_events},
                             {socket_.fd(), POLLIN},
                             {held ? -1 : io_->output_fd(Stream::out), POLLIN},
                             {held ? -1 : io_->output_fd(Stream::err), POLLIN},
                             {io_->input_fd(), POLLOUT}}};
  const bool checks_files = record_ && !daemon_.is_open();
  const Time wake = std::min({stop_ ? next_stop_step_ : Time::max(), next_report(), kill_at_,
                              rest_at_, checks_files ? next_file_check_ : Time::max()});
  const Time left = std::max(wake - os::monotonic_now(), Time{});
  const timespec timeout{left / 1s, (left % 1s).count()};
  ::ppoll(fds.data(), fds.size(), wake == Time::max() ? nullptr : &timeout, nullptr);

  if (fds[out].revents != 0) read_output(Stream::out);
  if (fds[err].revents != 0) read_output(Stream::err);
  if (fds[in].revents != 0) {
    io_->write_input();
    report_due_ = report_due_ || io_->input_fd() < 0;
  }
  // Exits are handled before commands, so that a task that failed by itself is not said to have
  // been stopped. Heartbeats also come before commands, so that a query is answered with the
  // latest.
  if (fds[children].revents != 0) reap();
  if (fds[socket].revents != 0) read_socket();
  if (no_children_) return;
  if (fds[daemon].revents != 0) read_commands();

  kill_if_not_renewed();
  if (report_.has_exit() && !daemon_.is_open()) stop_without_daemon();
  if (checks_files && os::monotonic_now() >= next_file_check_) check_files();
  if (stop_ && (fds[children].revents != 0 || os::monotonic_now() >= next_stop_step_)) {
    continue_stopping();
  }
  if (rest_at_ != Time::max() && os::monotonic_now() >= rest_at_) rest();
}

void Keeper::read_output(Stream stream) {
  const std::size_t size = io_->read_output(stream);
  if (size > 0) has_signs_of_life_ = true;
  if (size >= kLargeOutput) rest_at_ = os::monotonic_now() + kRestDelay;
}

void Keeper::rest() {
  rest_at_ = Time::max();
  // Clear() would keep the strings for later use.
  *launch_.mutable_environment() = {};
  *launch_.mutable_limits() = {};
  io_->rest();
  os::release_heap_and_stack();
}

void Keeper::stop_without_daemon() {
  if (stop_) return;
  Command::Stop order;
  order.set_signal(launch_.stop_signal());
  order.set_kill_at(os::monotonic_now().count() + launch_.grace());
  stop(order);
}

void Keeper::kill_if_not_renewed() {
  if (kill_at_ == Time::max() || os::monotonic_now() < kill_at_) return;
  Command::Stop order;
  order.set_signal(SIGKILL);
  order.set_kill_at(std::exchange(kill_at_, Time::max()).count());
  order.set_with_group(true);
  report_.set_was_not_renewed(true);
  stop(order);
}

// The next daemon finds a task through its record and this socket. The socket can be made again,
// but without the record nobody could ever stop the task. This polls, because a user may have only
// 128 inotify instances.
void Keeper::check_files() {
  next_file_check_ = os::monotonic_now() + kFileCheckInterval;
  const std::optional<os::FileId> record = os::file_id(record_.get());
  if (record ? os::is_gone_from(launch_.record_path(), *record) : os::means_missing(errno)) {
    stop_without_daemon();
  } else {
    socket_.restore(launch_);
  }
}

void Keeper::finish() {
  if (io_) io_->drain();
  // A wrapping shell dies at the stop signal, and the program below it may crash later.
  if (report_.has_stopped_at() || !has_output_tail_) add_output_tail(launch_, report_);
  confinement_.account(report_);
  confinement_.remove();
  report_.set_stragglers(tree_.leftovers());
  report_.set_input_closed(true);
  report_.set_gone(true);
  report_.clear_survivors();
  save();
  report_.set_stays(launch_.is_item() && !stop_ && daemon_.is_open());
  if (!report_.stays()) socket_.close();
  // If this does not get through, the daemon asks again and is answered from the record.
  report_due_ = true;
  reports_from_ = {};
  send_report();
}

void Keeper::read_commands() {
  daemon_.flush();
  daemon_.fill();
  for (Command command; daemon_.take(command);) obey(command);
  if (!daemon_.is_open()) daemon_ = Channel{};
}

void Keeper::obey(const Command& command) {
  switch (command.command_case()) {
    case Command::kStop:
      return stop(command.stop());
    case Command::kSignal:
      return command.signal().all_processes() ? tree_.signal_all(command.signal().signal())
                                              : tree_.signal_first(command.signal().signal());
    case Command::kPaused:
      return set_paused(command.paused() && !stop_);
    case Command::kWatchOutput:
      watched_output_ = command.watch_output();
      return;
    case Command::kDelivered:
      return log_.keep_from(delivered_ = std::max(delivered_, command.delivered()));
    case Command::kInput:
      io_->add_input(command.input());
      report_due_ = true;
      return;
    case Command::kKeys:
      io_->add_keys(command.keys());
      report_due_ = true;
      return;
    case Command::kResize:
      return io_->resize(command.resize());
    case Command::kQuery:
      report_.set_query(command.query());
      report_due_ = true;
      return;
    case Command::kKillUnlessRenewed:
      kill_at_ = std::max(kill_at_, Time{command.kill_unless_renewed()});
      return;
    case Command::kLogLimit:
      launch_.set_log_limit(command.log_limit());
      return log_.set_limit(command.log_limit());
    case Command::kNext:
    case Command::COMMAND_NOT_SET:  // From a newer daemon.
      return;
  }
}

void Keeper::read_socket() {
  // Bounded, so that a task that floods the socket cannot keep us from stopping it.
  for (int taken = 0; taken < 64; ++taken) {
    std::optional<os::Message> message = os::receive_message(socket_.fd());
    if (!message) return;
    if (is_from_daemon(*message)) {
      // What the last daemon said before it died still counts.
      if (!no_children_) read_commands();
      daemon_ = Channel{std::move(message->passed[0])};
      report_.clear_query();
      report_due_ = true;
      continue;
    }
    // This is no sign of life. It may take a while, so other work comes before the next message.
    if (serve_trace_request(*message, launch_)) return;
    // Descriptors are closed unread, which is all that BARRIER=1 asks for.
    has_signs_of_life_ = true;
    // It was sent before any exit that has been reaped meanwhile.
    const Time at = report_.has_exit() ? Time{report_.exit().at()} : os::monotonic_now();
    if (take_notice(message->data, at, *report_.mutable_notices())) {
      report_due_ = true;
      save();
    }
  }
}

void Keeper::reap() {
  for (signalfd_siginfo info{}; ::read(signal_source(), &info, sizeof info) > 0;) {
    if (info.ssi_signo != SIGCHLD) tree_.note_own_signal(static_cast<int>(info.ssi_signo));
  }
  int status = 0;
  pid_t pid = 0;
  bool first_exited = false;
  for (rusage usage{}; (pid = ::wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0;) {
    if (WIFSTOPPED(status)) continue;  // We have just traced it, and it is being released.
    report_.set_cpu_time(report_.cpu_time() +
                         (to_duration(usage.ru_utime) + to_duration(usage.ru_stime)).count());
    report_.set_peak_rss(std::max<std::uint64_t>(report_.peak_rss(), usage.ru_maxrss * 1024));
    if (pid != report_.first().pid() || report_.has_exit()) continue;
    report_.mutable_exit()->set_status(status);
    report_.mutable_exit()->set_at(os::monotonic_now().count());
    report_.mutable_exit()->set_wall(os::wall_now().count());
    first_exited = true;
  }
  no_children_ = pid < 0;
  if (!first_exited || no_children_) return;  // With no children, finish() does all this.
  io_->drain();
  add_output_tail(launch_, report_);
  has_output_tail_ = true;
  confinement_.account(report_);
  save();
  report_due_ = true;
  reports_from_ = {};
}

void Keeper::stop(const Command::Stop& order) {
  identify_first();
  const Time now = os::monotonic_now();
  if (stop_) {
    stop_->set_kill_at(std::min(stop_->kill_at(), order.kill_at()));
    stop_->set_signal_at(std::min(stop_->signal_at(), order.signal_at()));
  } else {
    stop_ = order;
    if (!report_.has_exit()) {
      report_.set_stopped_at(now.count());
      report_.set_stopped_with_group(order.with_group());
      save();
    }
  }
  continue_stopping();
  set_paused(false);
}

void Keeper::continue_stopping() {
  const Time now = os::monotonic_now();
  next_stop_step_ = Time{stop_->kill_at()};
  if (const Time overdue = now - Time{stop_->kill_at()}; overdue >= Time{}) {
    // Each exit of a child starts another round of SIGKILL. This timer starts one too, in case a
    // process was missed and its parent cannot die. It slows down while a process survives.
    next_stop_step_ = now + std::clamp<Time>(overdue, 10ms, 10s);
    report_.clear_survivors();
    for (const os::Process& process : tree_.kill_all()) {
      if (report_.survivors_size() == kMostSurvivorsNamed) break;
      report_.add_survivors(process.name + " (pid " + std::to_string(process.id.pid) + ", state " +
                            process.state + ")");
    }
    confinement_.kill_all();
    report_due_ = report_due_ || overdue > 100ms;
  } else if (now < Time{stop_->signal_at()}) {
    next_stop_step_ = std::min(next_stop_step_, Time{stop_->signal_at()});
  } else if (stop_->first_process_only() && !report_.has_exit()) {
    tree_.ask_first_to_stop(stop_->signal());
  } else {
    if (!std::exchange(all_asked_, true)) {
      tree_.ask_all_to_stop(stop_->signal(), stop_->all_at_once());
    } else {
      tree_.ask_orphans_to_stop(stop_->signal(), stop_->all_at_once());
    }
    if (tree_.send_late_signals(stop_->signal())) {
      next_stop_step_ = std::min<Time>(next_stop_step_, now + kLateSignalInterval);
    }
  }
}

void Keeper::set_paused(bool paused) {
  if (std::exchange(paused_, paused) == paused) return;
  if (paused) {
    tree_.freeze();
  } else {
    tree_.thaw();
  }
}

bool Keeper::output_is_held() const {
  // With no daemon nothing can be delivered, so the task gets all the room that its log has.
  const std::uint64_t half = std::max(launch_.log_limit() / 2, kSmallestWindow);
  const std::uint64_t window = daemon_.is_open() ? std::min(half, kLargestWindow) : 2 * half;
  return report_.output_bytes() > delivered_ && report_.output_bytes() - delivered_ >= window;
}

void Keeper::note_holding() {
  const bool held = output_is_held();
  if (held || report_.held()) report_.set_held_at(os::monotonic_now().count());
  has_signs_of_life_ = has_signs_of_life_ || held != report_.held();
  report_.set_held(held);
}

bool Keeper::save() { return record_ && write_record(record_.get(), report_); }

bool Keeper::has_news() const { return daemon_.is_open() && has_signs_of_life_; }

Keeper::Time Keeper::next_report() const {
  if (daemon_.has_unsent()) return Time::max();
  return report_due_ ? reports_from_ : has_news() ? next_news_ : Time::max();
}

void Keeper::send_report() {
  const Time now = os::monotonic_now();
  if (has_news() && now >= next_news_) report_due_ = true;
  if (watched_output_ && report_.output_bytes() > *watched_output_) {
    watched_output_.reset();
    report_due_ = true;
  }
  // While the daemon is not reading, changes add up to one report, not to a queue of them.
  if (!report_due_ || daemon_.has_unsent() || now < reports_from_) return;
  identify_first();
  daemon_.send(report_);
  report_due_ = false;
  has_signs_of_life_ = false;
  next_news_ = now + kNewsInterval;
}

}  // namespace tether::keeper
