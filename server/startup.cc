#include "server/startup.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <thread>

#include "common/os/process.h"
#include "common/signals.h"

namespace tether::server {
namespace {

using namespace std::chrono_literals;

std::pair<common::Fd, common::Fd> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) common::throw_errno("cannot make a pipe");
  return {common::Fd{ends[0]}, common::Fd{ends[1]}};
}

// So that no file that we open is taken for stdin, stdout or stderr.
void fill_stdio() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

void point_at_null(int fd) {
  const common::Fd null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
  ::dup2(null.get(), fd);
}

[[noreturn]] void wait_for_child(pid_t child, const common::Fd& ready) {
  char byte = 0;
  if (::read(ready.get(), &byte, 1) == 1) ::_exit(0);
  int status = 0;
  ::waitpid(child, &status, 0);
  if (WIFEXITED(status)) ::_exit(WEXITSTATUS(status));
  // Its warden may be starting another, so the client does best to try again.
  if (WTERMSIG(status) == SIGKILL) ::_exit(common::kExitAlreadyRunning);
  std::fprintf(stderr, "tetherd: killed by %s\n", common::signal_name(WTERMSIG(status)).c_str());
  ::_exit(1);
}

// Throws AlreadyRunning if another process has the lock. False, with errno set, on other failures.
bool lock(int fd, const common::Home& home) {
  // A daemon that was just killed takes a moment to let go.
  for (auto pause = 1ms; ::flock(fd, LOCK_EX | LOCK_NB) != 0; pause *= 2) {
    if (errno != EWOULDBLOCK) return false;
    if (pause > 64ms) {
      const std::string text = common::read_file(home.pid_file()).value_or("");
      const std::string pid = text.substr(0, text.find('\n'));
      throw AlreadyRunning{fmt::format("another daemon{} is already running in {}",
                                       pid.empty() ? "" : " (pid " + pid + ")", home.folder)};
    }
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace

common::Fd reset_process() {
  fill_stdio();
  ::umask(077);
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  sigset_t handled;
  ::sigemptyset(&handled);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGCHLD}) ::sigaddset(&handled, signal);
  ::sigprocmask(SIG_SETMASK, &handled, nullptr);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGCHLD}) std::signal(signal, SIG_DFL);
  common::Fd signals{::signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK)};
  if (!signals) common::throw_errno("cannot watch for signals");
  return signals;
}

common::Fd detach() {
  ::closefrom(STDERR_FILENO + 1);
  std::signal(SIGCHLD, SIG_DFL);
  fill_stdio();
  auto [ready, announce] = make_pipe();
  const pid_t child = ::fork();
  if (child < 0) common::throw_errno("cannot fork");
  if (child > 0) {
    announce.reset();
    wait_for_child(child, ready);
  }
  ::setsid();
  point_at_null(STDIN_FILENO);
  point_at_null(STDOUT_FILENO);
  if (::chdir("/") != 0) common::throw_errno("cannot enter /");
  return std::move(announce);
}

void announce_ready(common::Fd starter) {
  point_at_null(STDERR_FILENO);
  common::write_all(starter.get(), "1");
}

common::Fd claim_home(const runtime::Layout& layout) {
  const std::string path = layout.home.pid_file();
  // The folder's lock lasts even if all files in it are removed. Not every file system can lock a
  // folder, and NFS does so only on this host, so the pid file is locked too.
  lock(layout.folder->fd(), layout.home);
  common::Fd file{::open(layout.pinned(path).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)};
  if (!file) common::throw_errno("cannot open " + path);
  if (!lock(file.get(), layout.home)) {
    const std::string reason = common::error_text(errno);
    throw std::runtime_error{fmt::format(
        "cannot lock {}: {}. tether needs a file system with flock: set TETHER_HOME to a folder on "
        "a local disk, such as /var/tmp/tether-{}, or have this one mounted with locks (Lustre: "
        "-o flock or localflock; NFS: -o local_lock=all)",
        path, reason, ::geteuid())};
  }
  // The old text is overwritten, because writing to an emptied file would need room on the disk.
  const std::string text = fmt::format("{}\n{}\n", ::getpid(), common::namespace_tag());
  if (common::write_all(file.get(), text)) {
    [[maybe_unused]] const int cut = ::ftruncate(file.get(), static_cast<off_t>(text.size()));
  }
  return file;
}

void link_socket(const common::Home& home, const std::string& target) {
  common::prepare_home(home);
  // It is renamed into place, so that a client never finds the path missing.
  const std::string draft = home.socket() + ".link";
  ::unlink(draft.c_str());
  if (::symlink(target.c_str(), draft.c_str()) != 0 ||
      std::rename(draft.c_str(), home.socket().c_str()) != 0) {
    common::throw_errno("cannot make the link " + home.socket());
  }
}

common::Fd start_warden(std::vector<std::string> command) {
  auto [theirs, ours] = make_pipe();
  command.insert(command.begin(), {common::program_folder() + "/tether-keeper", "warden"});
  os::spawn_helper(command, theirs.get());
  return std::move(ours);
}

}  // namespace tether::server
