#include "server/options.h"

#include <getopt.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>

#include "common/version.h"

namespace tether::server {
namespace {

constexpr const char* kUsage =
    R"(Usage: tetherd [--config FILE] [--home DIR | --system] [--cgroup PATH] [--check]

The tether daemon, in the foreground. There is usually no need to run it by hand:
`tether` starts one when none runs.

  --config FILE  Its settings. Default: tetherd.toml in its home or, for the
                 user's own daemon, in ~/.config/tether.
  --home DIR     The folder for its state, logs and socket.
                 Default: $TETHER_HOME, else ~/.local/state/tether/HOST.
  --system       Serve the members of the group "tether", each as themselves, from
                 /var/lib/tether and /run/tether, with /etc/tether/tetherd.toml.
  --cgroup PATH  A delegated cgroup for the tasks, unless the settings name one.
  --check        Check the settings and exit.
  --link-socket PATH
                 Lead the home's clients to a socket unit's socket, and exit.
  --version      Print the version and exit.

SIGTERM or Ctrl-C ends the daemon and leaves its tasks running for the next one.
`tether daemon stop` interrupts them first. SIGHUP reads the settings again.
)";

}  // namespace

std::string Options::config_file() const {
  return config.empty() && ::access(home.config.c_str(), F_OK) == 0 ? home.config : config;
}

runtime::Config Options::read_config() const {
  runtime::Config defaults{.cgroup = cgroup};
  if (system) defaults.users.group = "tether";
  const std::string file = config_file();
  return file.empty() ? defaults : runtime::load_config(file, defaults);
}

Options parse_options(int argc, char** argv) {
  const std::array<option, 13> known{{{"config", required_argument, nullptr, 'c'},
                                      {"home", required_argument, nullptr, 'H'},
                                      {"system", no_argument, nullptr, 's'},
                                      {"cgroup", required_argument, nullptr, 'g'},
                                      {"link-socket", required_argument, nullptr, 'l'},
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
    if (flag == 's') options.system = true;
    if (flag == 'g') options.cgroup = optarg;
    if (flag == 'l') options.link_socket = std::filesystem::absolute(optarg);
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
  if (options.home.folder.empty()) {
    options.home = options.system ? common::system_home() : common::default_home();
  } else if (options.system) {
    throw std::invalid_argument{"--system has a home of its own, so it cannot go with --home"};
  }
  return options;
}

}  // namespace tether::server
