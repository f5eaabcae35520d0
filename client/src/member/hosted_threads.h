// The threads that Member::spawn starts.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <thread>

namespace tether::detail {

class HostedThreads {
 public:
  // `body` must not throw. False, and nothing is started, once join_all() has begun.
  bool start(const std::string& name, std::function<void()> body);

  bool has_caller() const;

  // Returns when all have ended. Until then it interrupts their system calls with a signal once a
  // second, and from time to time names them on stderr.
  void join_all();

 private:
  struct Hosted {
    std::string name;
    std::thread thread;
    bool ended = false;
  };

  void join_ended();

  std::mutex mutex_;  // Guards all below.
  std::condition_variable changed_;
  std::list<Hosted> threads_;
  bool closed_ = false;
};

}  // namespace tether::detail
