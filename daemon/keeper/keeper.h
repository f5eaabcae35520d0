#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "common/fd.h"
#include "daemon/keeper/formats/channel.h"
#include "daemon/keeper/formats/keeper.pb.h"
#include "daemon/keeper/formats/log_writer.h"
#include "daemon/keeper/keeper_socket.h"
#include "daemon/keeper/task/confinement.h"
#include "daemon/keeper/task/task_io.h"
#include "daemon/keeper/task/tree.h"

namespace tether::keeper {

// Sent to a keeper's socket along with a new connection to the daemon.
inline constexpr std::string_view kAttachMessage = "TETHER_ATTACH=1";

// Runs one attempt that the calling process has claimed. It decides nothing: it does what the
// daemon says, tells it what happens, and goes on alone while there is no daemon.
class Keeper {
 public:
  // `claim` is what `record` holds. All signals must be blocked.
  Keeper(Launch launch, Channel daemon, common::Fd record, Report claim, KeeperSocket& socket);

  // Returns when no process of the task is left and the record says so. The result is the
  // connection, if another launch may come on it.
  Channel run();

 private:
  using Time = std::chrono::nanoseconds;

  void start();
  void identify_first();
  void wait_and_serve();
  void read_output(Stream stream);
  void rest();
  void finish();
  void leave_home();

  void stop_without_daemon();
  void kill_if_not_renewed();
  void check_files();

  void read_commands();
  void obey(const Command& command);
  void read_socket();
  void reap();
  void stop(const Command::Stop& order);
  void continue_stopping();
  void set_paused(bool paused);

  bool output_is_held() const;
  void note_holding();
  bool has_news() const;
  Time next_report() const;
  bool save();
  void send_report();

  Launch launch_;
  Channel daemon_;
  common::Fd record_;
  KeeperSocket& socket_;
  Report report_;
  LogWriter log_;
  std::optional<TaskIo> io_;
  Tree tree_;
  Confinement confinement_{launch_.cgroup().folder()};

  bool report_due_ = true;
  bool has_signs_of_life_ = false;  // That the daemon has not been told of.
  Time next_news_{};
  Time reports_from_{};
  Time next_file_check_{};
  Time rest_at_ = Time::max();
  bool is_first_identified_ = false;
  bool has_output_tail_ = false;
  bool no_children_ = false;
  bool paused_ = false;
  std::optional<std::uint64_t> watched_output_ = 0;
  std::uint64_t delivered_ = UINT64_MAX;

  Time kill_at_ = Time::max();  // Unless it is renewed.
  std::optional<Command::Stop> stop_;
  bool all_asked_ = false;
  Time next_stop_step_{};
};

}  // namespace tether::keeper
