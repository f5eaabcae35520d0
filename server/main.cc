// tetherd: claims its home, and serves until it is time to exit.

#include <unistd.h>

#include <cstdio>

#include "common/os/process.h"
#include "common/os/remove_tree.h"
#include "common/user_signals.h"
#include "daemon/keeper/warden.h"
#include "daemon/runtime/loop/log.h"
#include "server/host_mark.h"
#include "server/service.h"
#include "server/startup.h"

namespace tether::server {
namespace {

using runtime::log;
using runtime::LogLevel;

// A private home is a folder that a client made for this daemon. Only what a daemon puts in a home
// is removed, in case the folder is not that after all.
void remove_private_home(const runtime::Layout& layout) {
  const common::Home& home = layout.home;
  if (!layout.folder->is_in_place()) return;
  for (const std::string& path :
       {layout.groups_root(), layout.scratch_root(), layout.sockets_root(), layout.database(),
        layout.database() + "-wal", home.log_file(), home.pid_file(),
        home.folder + "/start.lock"}) {
    os::remove_tree(layout.pinned(path));
  }
  ::rmdir(home.socket_folder.c_str());
  ::rmdir(home.folder.c_str());
}

// When a daemon dies, its warden and its clients may each start a replacement. If the first of
// those has been stopped by `daemon stop` meanwhile, a later one must not start.
void check_wanted(const Options& options) {
  if (options.replaces && ::access(options.home.socket().c_str(), F_OK) != 0) {
    throw AlreadyRunning{"the daemon in " + options.home.folder + " has been stopped"};
  }
  // The socket of a home with a long path is outside it, and stays when the home is removed.
  if (options.revived && ::access(options.home.pid_file().c_str(), F_OK) != 0 &&
      ::access(runtime::Layout{options.home}.database().c_str(), F_OK) != 0) {
    throw AlreadyRunning{"the home " + options.home.folder + " has been removed"};
  }
}

int run(const Options& options) {
  if (!options.link_socket.empty()) {
    link_socket(options.home, options.link_socket);
    return 0;
  }
  const runtime::Config config = options.read_config();
  if (options.check) {
    const Access checked{config};
    const std::string file = options.config_file();
    std::printf("%s\n", file.empty()
                            ? (options.home.config + " does not exist; the defaults apply").c_str()
                            : (file + " is valid").c_str());
    return 0;
  }
  if (options.on_demand) forget_service_manager();
  common::Fd activated = activated_socket();
  common::Fd starter = options.on_demand && !options.revived ? detach() : common::Fd{};
  common::Fd signals = reset_process();
  check_wanted(options);  // Checked first, so that a home that is gone is not made again.
  common::prepare_home(options.home);
  const runtime::Layout layout{options.home,
                               std::make_shared<runtime::HomeFolder>(options.home.folder)};
  // The system's home is on a local disk, and its service must start after any renaming.
  if (!options.system) check_host_mark(layout);
  const common::Fd claim = claim_home(layout);
  check_wanted(options);
  if (!options.system) set_host_mark(layout);
  runtime::open_log(layout.pinned(options.home.log_file()), config.log_level, !options.on_demand);
  const bool has_live_groups = Service{options, layout, config, std::move(signals)}.run(
      std::move(starter), std::move(activated));
  log(LogLevel::info, has_live_groups ? "stopped; tasks run on for the next daemon" : "stopped");
  if (!has_live_groups) remove_host_mark(layout);
  if (!options.owner.empty() && !has_live_groups) remove_private_home(layout);
  return 0;
}

int fail(const std::exception& error, int code) {
  std::fprintf(stderr, "tetherd: %s\n", error.what());
  return code;
}

}  // namespace
}  // namespace tether::server

int main(int argc, char** argv) {
  tether::common::ignore_user_signals();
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
