#include "client/src/connection/endpoint.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <vector>

#include <fmt/format.h>
#include "common/spawn.h"
#include "common/text.h"
#include "common/unix_socket.h"
#include "common/variables.h"
#include "tether/error.h"

// Defined in a program that was compiled with the installed headers. See cmake/installation.h.in.
extern "C" [[gnu::weak]] const char tether_installed_header[];

namespace tether::detail {
namespace {

using common::error_text;
using common::Fd;
using common::printable;
using common::variable;

constexpr int kStartTimeoutMs = 120'000;
constexpr std::size_t kLongestStartupError = 4096;

std::string socket_path(const std::string& address) {
  if (auto path = common::unix_socket_path(address)) return std::move(*path);
  throw Error(
      ErrorCode::invalid_argument,
      common::in_quotes(address) + " is not a daemon's address; write unix:PATH or HOST:PORT");
}

std::string find_daemon_program() {
  std::vector<std::string> folders{common::program_folder()};
  for (std::string& folder : common::path_folders()) folders.push_back(std::move(folder));
  if (tether_installed_header != nullptr && tether_installed_header[0] == '/') {
    const std::string header = tether_installed_header;
    folders.push_back(header.substr(0, header.rfind('/') + 1) + TETHER_HEADERS_TO_BINDIR);
  }
  folders.emplace_back(TETHER_BINDIR);
  for (const std::string& folder : folders) {
    std::string program = folder + "/tetherd";
    struct stat info {};
    if (::stat(program.c_str(), &info) == 0 && S_ISREG(info.st_mode) &&
        ::access(program.c_str(), X_OK) == 0) {
      return program;
    }
  }
  throw std::runtime_error(
      fmt::format("there is no tetherd in {}, in PATH or in {}; install it in one of them",
                  folders.front(), folders.back()));
}

// Reads what a starting daemon writes to its stderr, until the daemon closes that.
std::string read_startup_errors(int fd) {
  std::string text;
  std::array<char, 1024> buffer;
  for (;;) {
    pollfd readable{.fd = fd, .events = POLLIN};
    const int ready = ::poll(&readable, 1, kStartTimeoutMs);
    if (ready == 0) throw std::runtime_error("tetherd is not listening after two minutes");
    const ssize_t got = ready < 0 ? -1 : ::read(fd, buffer.data(), buffer.size());
    if (got == 0 || (got < 0 && errno != EINTR)) break;
    if (got > 0 && text.size() < kLongestStartupError) text.append(buffer.data(), got);
  }
  while (text.ends_with('\n')) text.pop_back();
  if (text.starts_with("tetherd: ")) text.erase(0, 9);
  return text;
}

// Starts tetherd. Returns nothing if it listens, and the reason if it failed in a way that is worth
// another try. Throws for any other failure.
std::string run_daemon(const std::vector<std::string>& arguments,
                       const std::function<void(const std::string&)>& on_notice) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) common::throw_errno("cannot make a pipe");
  const Fd reader{ends[0]};
  Fd writer{ends[1]};
  // In a session of its own, the daemon does not get the Ctrl-C of the caller's terminal.
  const auto pid = common::spawn(
      arguments, {.err = writer.get(), .detach = common::SpawnOptions::Detach::session});
  if (!pid) common::throw_errno("cannot run " + arguments[0]);
  writer.reset();
  std::string errors = read_startup_errors(reader.get());

  int status = 0;
  // A caller that ignores SIGCHLD, or reaps all its children, leaves us no status. The next
  // attempt to connect tells instead.
  if (TEMP_FAILURE_RETRY(::waitpid(*pid, &status, 0)) < 0) return errors;
  if (status == 0) {
    if (on_notice && !errors.empty()) on_notice(printable(errors));
    return "";
  }
  if (WIFEXITED(status) && WEXITSTATUS(status) == common::kExitAlreadyRunning) return errors;
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) return "tetherd was killed as it started";
  if (!errors.empty()) throw std::runtime_error(errors);
  throw std::runtime_error(WIFEXITED(status)
                               ? fmt::format("tetherd exited with code {}", WEXITSTATUS(status))
                               : fmt::format("tetherd died by signal {}", WTERMSIG(status)));
}

}  // namespace

Endpoint::Endpoint(const ClientOptions& options)
    : private_(options.private_daemon), on_notice_(options.on_daemon_notice) {
  if (private_ && !options.address.empty()) {
    throw Error(ErrorCode::invalid_argument, "a private daemon cannot be given an address");
  }
  const std::string address =
      options.address.empty() ? variable("TETHER_ADDRESS") : options.address;
  if (!private_ && Remote::is_address(address)) {
    remote_.emplace(address, options.tls);
    return;
  }
  if (!private_ && !address.empty()) {
    path_ = socket_path(address);
    return;
  }
  if (!private_ && variable("TETHER_HOME").empty() && ::access(common::kSystemSocket, W_OK) == 0) {
    path_ = common::kSystemSocket;
    return;
  }
  try {
    if (private_) {
      choose_private_home();
    } else {
      home_ = common::default_home();
    }
  } catch (const std::runtime_error& error) {
    throw Error(ErrorCode::unavailable, printable(error.what()));
  }
  path_ = home_->socket();
  can_start_ = options.start_daemon || private_;
}

void Endpoint::choose_private_home() {
  std::string parent = variable("TMPDIR");
  if (parent.empty()) parent = "/tmp";
  std::string folder = parent + "/tether-private-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) {
    common::throw_errno("cannot make a private daemon's home in " + parent);
  }
  home_ = common::home_at(folder);
}

DialResult Endpoint::dial() const {
  DialResult dialled{.socket = common::connect_unix(path_)};
  if (dialled.socket) {
    check_listener(dialled);
    return dialled;
  }
  dialled.error = errno;
  if (errno == ENOENT || errno == ECONNREFUSED || errno == EAGAIN) return dialled;
  const bool denied = errno == EACCES || errno == EPERM;
  throw Error(
      denied ? ErrorCode::permission_denied : ErrorCode::unavailable,
      fmt::format("cannot connect to {}: {}{}", printable(address()), error_text(dialled.error),
                  denied ? "; set TETHER_HOME to a folder of your own" : ""));
}

// A submission carries the caller's environment, which must not go to another user's daemon.
void Endpoint::check_listener(DialResult& dialled) const {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(dialled.socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    const std::string reason = error_text(errno);
    throw Error(ErrorCode::unavailable,
                fmt::format("cannot tell who listens at {}: {}", printable(address()), reason));
  }
  if (home_ && peer.uid != ::geteuid() && peer.uid != 0) {
    throw Error(ErrorCode::permission_denied,
                fmt::format("the daemon at {} belongs to another user (uid {}); set TETHER_HOME to "
                            "a folder of your own",
                            printable(address()), peer.uid));
  }
  dialled.pid = peer.pid;
}

std::string Endpoint::start(bool only_to_replace) const {
  const std::string lock_file = home_->folder + "/start.lock";
  try {
    common::prepare_home(*home_);
    const Fd lock{::open(lock_file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)};
    if (!lock) common::throw_errno("cannot open " + lock_file);
    // This lock only avoids starting two daemons in vain, so a file system without locks is no
    // error here. The daemon checks its own lock.
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      return "another process is starting one, and holds " + printable(lock_file);
    }
    if (common::connect_unix(path_)) return "";

    std::vector<std::string> arguments{find_daemon_program(), "--home", home_->folder,
                                       "--on-demand"};
    if (::access(home_->config.c_str(), F_OK) == 0) {
      arguments.insert(arguments.end(), {"--config", home_->config});
    }
    if (only_to_replace) arguments.emplace_back("--replace");
    if (private_) arguments.insert(arguments.end(), {"--private", std::to_string(::getpid())});
    return printable(run_daemon(arguments, on_notice_));
  } catch (const std::runtime_error& error) {
    if (private_) {  // No daemon will remove the home, so do it here, unless it holds state.
      ::unlink(lock_file.c_str());
      ::rmdir(home_->folder.c_str());
    }
    throw Error(ErrorCode::unavailable, "cannot start the daemon: " + printable(error.what()));
  }
}

}  // namespace tether::detail
