#include "server/service.h"

#include <fmt/format.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "common/gpus/devices.h"
#include "common/os/process.h"
#include "common/signals.h"
#include "common/slurm.h"
#include "common/version.h"
#include "daemon/runtime/loop/errand.h"
#include "daemon/runtime/loop/log.h"
#include "server/startup.h"

namespace tether::server {
namespace {

using runtime::log;
using runtime::LogLevel;

// When the home is lost, tasks get the first of these times to stop, and clean-ups then the second.
constexpr auto kGraceWithoutHome = std::chrono::seconds{3};
constexpr auto kCleanupTimeWithoutHome = std::chrono::seconds{7};

std::optional<core::ProcessId> find_owner(const std::string& text) {
  if (text.empty()) return std::nullopt;
  char* rest = nullptr;
  const auto pid = static_cast<int>(std::strtol(text.c_str(), &rest, 10));
  if (*rest == '.') return core::ProcessId{pid, std::strtoull(rest + 1, nullptr, 10)};
  return core::ProcessId{
      pid, os::find_process_even_if_hidden(pid).value_or(os::Process{}).id.start_ticks};
}

std::vector<std::string> revival_command(const Options& options,
                                         std::optional<core::ProcessId> owner) {
  std::vector<std::string> command{common::program_folder() + "/tetherd", "--revived", "--home",
                                   options.home.folder};
  if (!options.config.empty()) command.insert(command.end(), {"--config", options.config});
  if (owner) {
    command.insert(command.end(),
                   {"--private", fmt::format("{}.{}", owner->pid, owner->start_ticks)});
  }
  return command;
}

}  // namespace

Service::Service(const Options& options, const runtime::Layout& layout,
                 const runtime::Config& config, common::Fd signals)
    : options_(options),
      config_(config),
      signals_(std::move(signals)),
      signal_watch_(loop_, signals_.get()),
      manager_(loop_),
      access_(config),
      supervisor_(loop_, layout, config),
      end_hook_(supervisor_, config.on_end),
      stuck_hook_(supervisor_, config.on_stuck),
      metrics_(supervisor_) {
  if (config.metrics_port) {
    metrics_server_.emplace(loop_, *config.metrics_port, "/metrics",
                            [this] { return metrics_.render(); });
  }
}

bool Service::run(common::Fd starter, common::Fd activated) {
  common::make_folders(supervisor_.layout().sockets_root(), 0700);
  supervisor_.recover([this] { serve(); });
  unknown_tasks_ = runtime::find_unknown_tasks(supervisor_);
  // The client that is starting this daemon reads its stderr, and shows this to the user.
  if (starter && !unknown_tasks_.empty()) {
    std::fprintf(stderr, "tetherd: %s\n", describe(unknown_tasks_).c_str());
  }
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
    stop_listening();
    loop_.post([this] { answering_.reset(); });
    transport_->shut_down([this] { loop_.stop(); });
  });
  log_shares_.emplace(supervisor_, config_.users.log_space);
  pruner_.emplace(supervisor_, *log_shares_);
  packer_.emplace(supervisor_);
  profiles_.emplace(supervisor_);
  if (!unknown_tasks_.empty()) {
    // The links to the keepers outlive the lifetime, so they must not own its hold.
    stopping_unknown_ = std::make_shared<runtime::Hold>(lifetime_->hold_reading());
    runtime::stop_unknown_tasks(supervisor_, unknown_tasks_,
                                runtime::hold_until([hold = std::weak_ptr{stopping_unknown_}] {
                                  if (const auto alive = hold.lock()) alive->reset();
                                }));
  }
  end_hook_.start(*lifetime_);
  daemon_.emplace(
      Daemon{supervisor_, *lifetime_, *pruner_, *profiles_, access_, runtime::now().wall});
  answering_.emplace(*daemon_);
  transport_.emplace(*daemon_, config_.request_size);
  daemon_->remote_address = transport_->remote_address();
  if (metrics_server_) daemon_->metrics_address = metrics_server_->address();
  listener_->start([this](common::Fd client) { adopt(std::move(client)); });
  home_watch_.emplace(
      loop_, supervisor_.file_workers(), supervisor_.layout(), [this] { on_home_lost(); },
      [this] { restore_socket(); });
  log(LogLevel::info, fmt::format("tetherd {} (pid {}) is serving {}", common::version(),
                                  ::getpid(), options_.home.address()));
  manager_.ready("serving " + options_.home.address());
  take_signals();
}

void Service::adopt(common::Fd client) {
  if (!access_.admit(client.get())) return;
  const std::optional<uid_t> uid = access_.unnamed_user(client.get());
  if (!uid) return transport_->adopt(std::move(client));
  if (!name_lookups_) name_lookups_.emplace(2);
  runtime::offload(
      loop_, *name_lookups_, [uid] { return os::user_name(*uid); },
      [this, uid, waiting = std::make_shared<common::Fd>(std::move(client))](std::string name) {
        access_.set_name(*uid, std::move(name));
        if (listener_) transport_->adopt(std::move(*waiting));
      });
}

void Service::stop_listening() {
  if (listener_) listener_->remove();
  listener_.reset();
}

void Service::restore_socket() {
  if (!listener_ || !listener_->is_unreachable()) return;
  try {
    common::prepare_home(options_.home);
    common::make_folders(supervisor_.layout().sockets_root(), 0700);
    listener_->listen_again();
    access_.open_home(supervisor_.layout());
    log(LogLevel::warning, options_.home.socket() + " was removed, and has been made again");
  } catch (const std::runtime_error& error) {
    log(LogLevel::error, error.what());
    home_watch_->try_again();
  }
}

void Service::on_home_lost() {
  if (!listener_) return;  // The daemon is exiting already.
  listener_->stop_accepting();
  leaving_.start(runtime::HomeWatch::kSettlingTime, [this] { leave_lost_home(); });
}

void Service::leave_lost_home() {
  log(LogLevel::error, fmt::format("the home {} or its database has been removed or replaced",
                                   options_.home.folder));
  for (const auto& [id, group] : supervisor_.core().groups()) {
    log(LogLevel::warning, "stopping " + label(group));
  }
  // Clients that are connected still learn how their groups end. New ones start a new daemon.
  stop_listening();
  lifetime_->stop(false);
  leaving_.start(kGraceWithoutHome, [this] {
    supervisor_.keepers().kill_tasks();
    leaving_.start(kCleanupTimeWithoutHome, [this] { lifetime_->stop(true); });
  });
}

void Service::take_signals() {
  for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0;) {
    const auto signal = static_cast<int>(info.ssi_signo);
    while (signal == SIGCHLD && ::waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    if (signal == SIGHUP) reload();
    if (signal != SIGTERM && signal != SIGINT) continue;
    log(LogLevel::info, "got " + common::signal_name(signal));
    // No later daemon will come for a private one's tasks, nor in a Slurm job that is ending.
    const bool ends_with_job = options_.on_demand && !common::slurm_place().empty();
    lifetime_->stop(options_.owner.empty() && !ends_with_job);
  }
  signal_watch_.when_readable([this] { take_signals(); });
}

void Service::reload() {
  manager_.reloading();
  if (!reloads_) reloads_.emplace(1);
  const auto errand = std::make_shared<runtime::Errand>([this](const auto& refusal) {
    if (!refusal) return;
    const std::string problem = fmt::format("the old settings stay: {}", refusal->what());
    log(LogLevel::error, problem);
    manager_.ready(problem);
  });
  const auto read = [&options = options_] {
    runtime::Config config = options.read_config();
    if (!config.gpus) config.gpus = common::find_gpus();
    return std::pair{config, Access{config}};
  };
  runtime::offload(loop_, *reloads_, *errand, read,
                   [this](const auto& fresh) { apply(fresh.first, fresh.second); });
}

void Service::apply(const runtime::Config& config, const Access& access) {
  std::vector<std::string> fixed = access_.update(access);
  if (config.cgroup != config_.cgroup) fixed.emplace_back("cgroup");
  if (config.metrics_port != config_.metrics_port) fixed.emplace_back("metrics.port");
  if (config.request_size != config_.request_size) fixed.emplace_back("limits.request_size");
  runtime::set_log_level(config.log_level);
  supervisor_.reconfigure(config);
  log_shares_->set_share(config.users.log_space);
  transport_->end_revoked_calls();
  lifetime_->set_idle_exit(config.idle_exit);
  end_hook_.set_command(config.on_end);
  stuck_hook_.set_command(config.on_stuck);
  for (const std::string& key : fixed) {
    log(LogLevel::warning, "the change to " + key + " takes effect at the daemon's next start");
  }
  log(LogLevel::info, "the settings are reloaded");
  manager_.ready("serving " + options_.home.address());
}

}  // namespace tether::server
