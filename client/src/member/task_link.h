// How a process speaks for the task that it runs in: by datagrams to the task's keeper, in the form
// of sd_notify(3). No daemon need run.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "common/fd.h"

namespace tether::detail {

inline constexpr std::size_t kLongestMessage = 4096;

// What a task's variables say of it.
struct TaskIdentity {
  std::string group;
  std::string task;
  unsigned attempt = 0;

  std::string target() const { return group + "/" + task; }

  // Empty outside tether.
  static std::optional<TaskIdentity> current();
};

class TaskLink {
 public:
  TaskLink();  // Throws outside tether.

  // Never blocks, and leaves out a beat that closely follows another.
  void try_beat() noexcept;

  // These wait for room in the keeper's socket, and throw if it has gone.
  void beat() const;
  void ready() const;
  void set_status(std::string_view text) const;
  void fail(std::string_view message, bool out_of_memory) const;

 private:
  bool try_send(std::string_view datagram, int flags) const;
  void send(std::string_view datagram) const;

  sockaddr_un address_{.sun_family = AF_UNIX};
  common::Fd socket_;
  std::atomic<std::chrono::steady_clock::time_point> next_beat_{};
};

}  // namespace tether::detail
