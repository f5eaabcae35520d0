// The library's own threads, and how it tells a forked child from the process that has them.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <thread>

namespace tether::detail {

// A thread that takes none of the signals that are sent to the process.
std::thread start_thread(const char* name, std::function<void()> work);

// The same, detached. If no thread is to be had, `work` runs on the caller's.
void run_aside(const char* name, const std::function<void()>& work);

// While one exists, its thread runs a user's callback, and so must wait for no other.
class CallbackScope {
 public:
  CallbackScope();
  CallbackScope(const CallbackScope&) = delete;
  CallbackScope& operator=(const CallbackScope&) = delete;
  ~CallbackScope();

  static bool is_active();
};

// The text of the exception that is being handled. Never empty.
std::string current_exception_text();

// One line on stderr, for what no caller is there to be told.
void warn(std::string_view message);

// Remembers the process that made it. Asking makes no system call.
class Birthplace {
 public:
  Birthplace();

  bool is_inherited() const { return forks.load(std::memory_order_relaxed) != forks_at_birth_; }

 private:
  static inline std::atomic<unsigned> forks = 0;

  unsigned forks_at_birth_ = forks;
};

}  // namespace tether::detail
