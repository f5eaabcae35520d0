// tetherd's command line.
#pragma once

#include <string>

#include "common/home.h"
#include "daemon/runtime/config/config.h"

namespace tether::server {

struct Options {
  common::Home home;
  std::string config;  // Empty: the home's, if it has one.
  std::string cgroup;
  std::string link_socket;
  bool system = false;
  bool check = false;
  // The rest are for clients and the warden.
  bool on_demand = false;
  bool revived = false;   // It has the pipe to its warden, and nothing to detach from.
  bool replaces = false;  // It is wanted only in place of a daemon that died.
  std::string owner;      // PID, or PID.START: the process that a private daemon serves.

  // The file to read now. Empty if there is none.
  std::string config_file() const;
  // Throws runtime::BadConfig.
  runtime::Config read_config() const;
};

// Exits after --help and --version. Throws std::exception for bad usage.
Options parse_options(int argc, char** argv);

}  // namespace tether::server
