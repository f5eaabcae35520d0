#include "client/src/connection/endpoint.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <sstream>
#include <vector>

#include "common/text.h"
#include "tether/error.h"

// Defined in a program that was compiled with the installed headers. See cmake/installation.h.in.
extern "C" [[gnu::weak]] const char tether_installed_header[];

namespace tether::detail {
namespace {

using common::error_text;
using common::Fd;
using common::printable;

constexpr int kStartTimeoutMs = 120'000;
constexpr std::size_t kLongestComplaint = 4096;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string socket_path(const std::string& address) {
  std::string_view path = address;
  if (path.starts_with("unix:") && path.size() > 5) {
    path.remove_prefix(path.starts_with("unix:///") ? 7 : 5);
    return std::string{path};
  }
  throw Error(
      ErrorCode::invalid_argument,
      common::in_quotes(address) + " is not a daemon's address; write unix:PATH or HOST:PORT");
}

// A caller that has closed its stdout must not find our socket in its place.
Fd above_stdio(Fd fd) {
  if (!fd || fd.get() > STDERR_FILENO) return fd;
  return Fd{::fcntl(fd.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
}

// Empty, with errno set, on failure.
Fd connect_to(std::string path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  Fd file;
  if (path.size() >= sizeof address.sun_path) {
    file.reset(::open(path.c_str(), O_PATH | O_CLOEXEC));
    if (!file) return {};
    path = "/proc/self/fd/" + std::to_string(file.get());
  }
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  Fd fd = above_stdio(Fd{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)});
  if (fd && ::connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    fd.reset();
  }
  return fd;
}

std::string find_daemon_program() {
  std::vector<std::string> folders{common::program_folder()};
  std::istringstream path{variable("PATH")};
  for (std::string folder; std::getline(path, folder, ':');) {
    if (!folder.empty()) folders.push_back(folder);
  }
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
  throw std::runtime_error("there is no tetherd in " + folders.front() + ", in PATH or in " +
                           folders.back() + "; install it in one of them");
}

// The daemon gets none of the caller's signal settings, nor the Ctrl-C of its terminal.
pid_t spawn(std::vector<std::string> arguments, int error_fd) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, error_fd, STDERR_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);

  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot run " + arguments[0] + ": " + error_text(error));
  return pid;
}

// What a starting daemon writes until it lets go of its stderr.
std::string read_complaint(int fd) {
  std::string text;
  std::array<char, 1024> buffer;
  for (;;) {
    pollfd readable{.fd = fd, .events = POLLIN};
    const int ready = ::poll(&readable, 1, kStartTimeoutMs);
    if (ready == 0) throw std::runtime_error("tetherd is not listening after two minutes");
    const ssize_t got = ready < 0 ? -1 : ::read(fd, buffer.data(), buffer.size());
    if (got == 0 || (got < 0 && errno != EINTR)) break;
    if (got > 0 && text.size() < kLongestComplaint) text.append(buffer.data(), got);
  }
  while (text.ends_with('\n')) text.pop_back();
  if (text.starts_with("tetherd: ")) text.erase(0, 9);
  return text;
}

// Returns why the daemon did not start, if another try may do better. Throws if none would.
std::string run_daemon(std::vector<std::string> arguments) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) common::throw_errno("cannot make a pipe");
  const Fd reader{ends[0]};
  Fd writer{ends[1]};
  const pid_t pid = spawn(std::move(arguments), writer.get());
  writer.reset();
  std::string complaint = read_complaint(reader.get());

  int status = 0;
  // A caller that ignores SIGCHLD, or reaps all its children, leaves us no status. The next
  // attempt to connect tells instead.
  if (TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)) < 0) return complaint;
  if (status == 0) return "";
  if (WIFEXITED(status) && WEXITSTATUS(status) == common::kExitAlreadyRunning) return complaint;
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) return "tetherd was killed as it started";
  if (!complaint.empty()) throw std::runtime_error(complaint);
  throw std::runtime_error(WIFEXITED(status)
                               ? "tetherd exited with code " + std::to_string(WEXITSTATUS(status))
                               : "tetherd died by signal " + std::to_string(WTERMSIG(status)));
}

}  // namespace

Endpoint::Endpoint(const ClientOptions& options) : private_(options.private_daemon) {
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

Dialled Endpoint::dial() const {
  Dialled dialled{.socket = connect_to(path_)};
  if (dialled.socket) {
    check_listener(dialled);
    return dialled;
  }
  dialled.error = errno;
  if (errno == ENOENT || errno == ECONNREFUSED || errno == EAGAIN) return dialled;
  const bool denied = errno == EACCES || errno == EPERM;
  throw Error(denied ? ErrorCode::permission_denied : ErrorCode::unavailable,
              "cannot connect to " + printable(address()) + ": " + error_text(dialled.error) +
                  (denied ? "; set TETHER_HOME to a folder of your own" : ""));
}

// A submission carries the caller's environment, which must not go to a stranger.
void Endpoint::check_listener(Dialled& dialled) const {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(dialled.socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    throw Error(ErrorCode::unavailable,
                "cannot tell who listens at " + printable(address()) + ": " + error_text(errno));
  }
  if (home_ && peer.uid != ::geteuid() && peer.uid != 0) {
    throw Error(ErrorCode::permission_denied,
                "the daemon at " + printable(address()) + " belongs to another user (uid " +
                    std::to_string(peer.uid) + "); set TETHER_HOME to a folder of your own");
  }
  dialled.pid = peer.pid;
}

std::string Endpoint::start(bool only_to_replace) const {
  const std::string lock_file = home_->folder + "/start.lock";
  try {
    common::prepare_home(*home_);
    const Fd lock{::open(lock_file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)};
    if (!lock) common::throw_errno("cannot open " + lock_file);
    // The lock only saves work, so a file system that has no locks is for the daemon to judge.
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      return "another process is starting one, and holds " + printable(lock_file);
    }
    if (connect_to(path_)) return "";

    std::vector<std::string> arguments{find_daemon_program(), "--home", home_->folder,
                                       "--on-demand"};
    if (::access(home_->config.c_str(), F_OK) == 0) {
      arguments.insert(arguments.end(), {"--config", home_->config});
    }
    if (only_to_replace) arguments.emplace_back("--replace");
    if (private_) arguments.insert(arguments.end(), {"--private", std::to_string(::getpid())});
    return printable(run_daemon(std::move(arguments)));
  } catch (const std::runtime_error& error) {
    if (private_) {  // No daemon will remove the home. One that holds any state stays.
      ::unlink(lock_file.c_str());
      ::rmdir(home_->folder.c_str());
    }
    throw Error(ErrorCode::unavailable, "cannot start the daemon: " + printable(error.what()));
  }
}

}  // namespace tether::detail
