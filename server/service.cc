#include "server/service.h"

#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/process.h"
#include "common/signals.h"
#include "common/version.h"
#include "daemon/runtime/loop/log.h"
#include "server/startup.h"

namespace tether::server {
namespace {

using runtime::log;
using runtime::LogLevel;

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

}  // namespace

Service::Service(const Options& options, const runtime::Config& config, common::Fd signals)
    : options_(options),
      config_(config),
      signals_(std::move(signals)),
      signal_watch_(loop_, signals_.get()),
      manager_(loop_),
      access_(config),
      supervisor_(loop_, {options.home}, config),
      end_hook_(supervisor_, config.on_end),
      metrics_(supervisor_) {
  if (config.metrics_port) {
    metrics_server_.emplace(loop_, *config.metrics_port, "/metrics",
                            [this] { return metrics_.render(); });
  }
}

bool Service::run(common::Fd starter, common::Fd activated) {
  common::make_folders(supervisor_.layout().sockets_root(), 0700);
  supervisor_.recover([this] { serve(); });
  listener_.emplace(loop_, options_.home.socket(), std::move(activated));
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

void Service::serve() {
  lifetime_.emplace(supervisor_, std::move(life_), [this] {
    manager_.stopping();
    listener_->remove();
    listener_.reset();
    transport_->shut_down([this] { loop_.stop(); });
  });
  cluster_.emplace(supervisor_, *lifetime_);
  end_hook_.start(*lifetime_);
  daemon_.emplace(Daemon{supervisor_, *lifetime_, access_, runtime::now().wall});
  transport_.emplace(*daemon_, config_.request_size);
  daemon_->remote_address = transport_->remote_address();
  if (metrics_server_) daemon_->metrics_address = metrics_server_->address();
  listener_->start([this](common::Fd client) {
    if (access_.admit(client.get())) transport_->adopt(std::move(client));
  });
  log(LogLevel::info, std::string{"tetherd "} + common::version() + " (pid " +
                          std::to_string(::getpid()) + ") is serving " + options_.home.address());
  manager_.ready("serving " + options_.home.address());
  take_signals();
}

void Service::take_signals() {
  for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0;) {
    const auto signal = static_cast<int>(info.ssi_signo);
    while (signal == SIGCHLD && ::waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    if (signal == SIGHUP) reload();
    if (signal != SIGTERM && signal != SIGINT) continue;
    log(LogLevel::info, "got " + common::signal_name(signal));
    // No later daemon will come for a private one's tasks.
    lifetime_->stop(options_.owner.empty());
  }
  signal_watch_.when_readable([this] { take_signals(); });
}

void Service::reload() {
  manager_.reloading();
  try {
    const runtime::Config config = options_.read_config();
    std::vector<std::string> fixed = access_.update(Access{config});
    if (config.cgroup != config_.cgroup) fixed.emplace_back("cgroup");
    if (config.metrics_port != config_.metrics_port) fixed.emplace_back("metrics.port");
    if (config.request_size != config_.request_size) fixed.emplace_back("limits.request_size");
    runtime::set_log_level(config.log_level);
    supervisor_.reconfigure(config);
    lifetime_->set_idle_exit(config.idle_exit);
    end_hook_.set_command(config.on_end);
    for (const std::string& key : fixed) {
      log(LogLevel::warning, "the change to " + key + " takes effect at the daemon's next start");
    }
    log(LogLevel::info, "the settings are reloaded");
    manager_.ready("serving " + options_.home.address());
  } catch (const runtime::BadConfig& error) {
    const std::string problem = std::string{"the old settings stay: "} + error.what();
    log(LogLevel::error, problem);
    manager_.ready(problem);
  }
}

}  // namespace tether::server
