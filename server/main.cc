// tetherd: reads its options, and puts the daemon together.

#include <fcntl.h>
#include <getopt.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "common/signals.h"
#include "common/version.h"
#include "daemon/keeper/warden.h"
#include "daemon/os/process.h"
#include "daemon/os/remove_tree.h"
#include "daemon/runtime/log.h"
#include "server/listener.h"
#include "server/startup.h"
#include "server/transport.h"

namespace tether::server {
namespace {

using runtime::log;
using runtime::LogLevel;

constexpr const char* kUsage = R"(Usage: tetherd [--config FILE] [--home DIR] [--check]

The tether daemon, in the foreground. There is usually no need to run it by hand:
`tether` starts one when none runs.

  --config FILE  Its settings. Default: tetherd.toml in its home or, for the
                 user's own daemon, in ~/.config/tether.
  --home DIR     The folder for its state, logs and socket.
                 Default: $TETHER_HOME, else ~/.local/state/tether/HOST.
  --check        Check the settings and exit.
  --version      Print the version and exit.

SIGTERM or Ctrl-C ends the daemon and leaves its tasks running for the next one.
`tether daemon stop` interrupts them first.
)";

struct Options {
  common::Home home;
  std::string config;  // Empty: the defaults.
  bool check = false;
  // The rest are for clients and the warden.
  bool on_demand = false;
  bool revived = false;   // It has the pipe to its warden, and nothing to detach from.
  bool replaces = false;  // It is wanted only in place of a daemon that died.
  std::string owner;      // PID, or PID.START: the process that a private daemon serves.
};

Options parse_options(int argc, char** argv) {
  const std::array<option, 10> known{{{"config", required_argument, nullptr, 'c'},
                                      {"home", required_argument, nullptr, 'H'},
                                      {"check", no_argument, nullptr, 'k'},
                                      {"on-demand", no_argument, nullptr, 'd'},
                                      {"revived", no_argument, nullptr, 'r'},
                                      {"replace", no_argument, nullptr, 'R'},
                                      {"private", required_argument, nullptr, 'p'},
                                      {"version", no_argument, nullptr, 'v'},
                                      {"help", no_argument, nullptr, 'h'}}};
  Options options;
  for (int flag = 0; (flag = ::getopt_long(argc, argv, "h", known.data(), nullptr)) != -1;) {
    if (flag == 'c') options.config = std::filesystem::absolute(optarg);
    if (flag == 'H') options.home = common::home_at(optarg);
    if (flag == 'k') options.check = true;
    if (flag == 'd') options.on_demand = true;
    if (flag == 'r') options.on_demand = options.revived = options.replaces = true;
    if (flag == 'R') options.replaces = true;
    if (flag == 'p') options.owner = optarg;
    if (flag == 'v') std::printf("tetherd %s\n", common::version());
    if (flag == 'h') std::fputs(kUsage, stdout);
    if (flag == 'v' || flag == 'h') std::exit(0);
    if (flag == '?') throw std::invalid_argument{"see `tetherd --help`"};
  }
  if (optind < argc) {
    throw std::invalid_argument{std::string{"unexpected argument "} + argv[optind] +
                                "; see `tetherd --help`"};
  }
  if (options.home.folder.empty()) options.home = common::default_home();
  if (options.config.empty() && ::access(options.home.config.c_str(), F_OK) == 0) {
    options.config = options.home.config;
  }
  return options;
}

std::optional<core::ProcessId> find_owner(const std::string& text) {
  if (text.empty()) return std::nullopt;
  char* rest = nullptr;
  const auto pid = static_cast<int>(std::strtol(text.c_str(), &rest, 10));
  if (*rest == '.') return core::ProcessId{pid, std::strtoull(rest + 1, nullptr, 10)};
  return core::ProcessId{pid, os::find_process(pid).value_or(os::Process{}).id.start_ticks};
}

std::vector<std::string> revival_command(const Options& options,
                                         std::optional<core::ProcessId> owner) {
  std::vector<std::string> command{common::program_folder() + "/tetherd", "--revived", "--home",
                                   options.home.folder};
  if (!options.config.empty()) command.insert(command.end(), {"--config", options.config});
  if (owner) {
    command.insert(command.end(), {"--private", std::to_string(owner->pid) + "." +
                                                    std::to_string(owner->start_ticks)});
  }
  return command;
}

// The parts of a running daemon, in the order in which they need each other.
class Service {
 public:
  Service(const Options& options, const runtime::Config& config, common::Fd signals)
      : options_(options),
        config_(config),
        signals_(std::move(signals)),
        signal_watch_(loop_, signals_.get()),
        access_(config),
        supervisor_(loop_, {options.home}, config) {}

  // Returns whether any group is still live.
  bool run(common::Fd starter) {
    supervisor_.recover([this] { serve(); });
    common::make_folders(supervisor_.layout().sockets_root(), 0700);
    listener_.emplace(loop_, options_.home.socket());
    access_.open_home(supervisor_.layout());
    const std::optional<core::ProcessId> owner = find_owner(options_.owner);
    life_ = {.owner = owner};
    if (options_.on_demand) {
      life_.idle_exit = config_.idle_exit;
      life_.warden = options_.revived ? common::Fd{os::kPassedFd}
                                      : start_warden(revival_command(options_, owner));
    }
    if (starter) announce_ready(std::move(starter));
    loop_.run();
    return supervisor_.core().live_groups() > 0;
  }

 private:
  void serve() {
    lifetime_.emplace(supervisor_, std::move(life_), [this] {
      listener_->remove();
      listener_.reset();
      transport_->shut_down([this] { loop_.stop(); });
    });
    daemon_.emplace(Daemon{supervisor_, *lifetime_, access_, runtime::now().wall});
    transport_.emplace(*daemon_, config_.request_size);
    daemon_->remote_address = transport_->remote_address();
    listener_->start([this](common::Fd client) {
      if (access_.admit(client.get())) transport_->adopt(std::move(client));
    });
    log(LogLevel::info, std::string{"tetherd "} + common::version() + " (pid " +
                            std::to_string(::getpid()) + ") is serving " + options_.home.address());
    take_signals();
  }

  void take_signals() {
    for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0;) {
      const auto signal = static_cast<int>(info.ssi_signo);
      while (signal == SIGCHLD && ::waitpid(-1, nullptr, WNOHANG) > 0) {
      }
      if (signal != SIGTERM && signal != SIGINT) continue;
      log(LogLevel::info, "got " + common::signal_name(signal));
      // No later daemon will come for a private one's tasks.
      lifetime_->stop(options_.owner.empty());
    }
    signal_watch_.when_readable([this] { take_signals(); });
  }

  const Options& options_;
  const runtime::Config& config_;
  runtime::Loop loop_;
  common::Fd signals_;
  runtime::Watch signal_watch_;
  Access access_;
  runtime::Supervisor supervisor_;
  runtime::Lifetime::Options life_;
  std::optional<runtime::Lifetime> lifetime_;
  std::optional<Daemon> daemon_;
  std::optional<Transport> transport_;
  std::optional<Listener> listener_;
};

// A private home is a folder that a client made for this daemon. Only what a daemon puts in a home
// is removed, in case the folder is not that after all.
void remove_private_home(const common::Home& home) {
  const runtime::Layout layout{home};
  for (const std::string& path :
       {layout.groups_root(), layout.scratch_root(), layout.sockets_root(), layout.database(),
        layout.database() + "-wal", home.log_file(), home.pid_file(),
        home.folder + "/start.lock"}) {
    os::remove_tree(path);
  }
  ::rmdir(home.socket_folder.c_str());
  ::rmdir(home.folder.c_str());
}

// The warden and each client may all start a replacement. One that comes late must not undo the
// `daemon stop` that the first has obeyed.
void check_wanted(const Options& options) {
  if (options.replaces && ::access(options.home.socket().c_str(), F_OK) != 0) {
    throw AlreadyRunning{"the daemon in " + options.home.folder + " has been stopped"};
  }
}

int run(const Options& options) {
  const runtime::Config config =
      options.config.empty() ? runtime::Config{} : runtime::load_config(options.config);
  if (options.check) {
    const Access checked{config};
    std::printf("%s\n", options.config.empty()
                            ? (options.home.config + " does not exist; the defaults apply").c_str()
                            : (options.config + " is valid").c_str());
    return 0;
  }
  common::Fd starter = options.on_demand && !options.revived ? detach() : common::Fd{};
  common::Fd signals = reset_process();
  check_wanted(options);  // Before a private home that is gone would be made again.
  const common::Fd claim = claim_home(options.home);
  check_wanted(options);
  runtime::open_log(options.home.log_file(), config.log_level, !options.on_demand);
  const bool has_live_groups = Service{options, config, std::move(signals)}.run(std::move(starter));
  log(LogLevel::info, has_live_groups ? "stopped; tasks run on for the next daemon" : "stopped");
  if (!options.owner.empty() && !has_live_groups) remove_private_home(options.home);
  return 0;
}

int fail(const std::exception& error, int code) {
  std::fprintf(stderr, "tetherd: %s\n", error.what());
  return code;
}

}  // namespace
}  // namespace tether::server

int main(int argc, char** argv) {
  namespace runtime = tether::runtime;
  namespace server = tether::server;
  server::Options options;
  try {
    options = server::parse_options(argc, argv);
  } catch (const std::exception& error) {
    return server::fail(error, 2);
  }
  try {
    return server::run(options);
  } catch (const server::AlreadyRunning& error) {
    if (options.revived)
      tether::common::write_all(tether::os::kPassedFd, std::string{tether::keeper::kNotNeeded});
    return server::fail(error, tether::common::kExitAlreadyRunning);
  } catch (const runtime::BadConfig& error) {
    return server::fail(error, 2);
  } catch (const std::exception& error) {
    if (options.on_demand) runtime::log(runtime::LogLevel::error, error.what());
    return server::fail(error, 1);
  }
}
