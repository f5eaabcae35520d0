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

// The same, but detached. If no thread can be started, `work` runs on the calling thread.
void run_detached(const char* name, const std::function<void()>& work);

// Marks the current thread as running a user's callback. Such a thread must not wait for another
// callback, since that could deadlock.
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

// Writes one line to stderr, for a problem that cannot be thrown to any caller.
void warn(std::string_view message);

// Tells whether the caller is in a forked child of the process that made this object. Asking makes
// no system call.
class ForkDetector {
 public:
  ForkDetector();

  bool is_inherited() const { return forks.load(std::memory_order_relaxed) != forks_when_made_; }

 private:
  static inline std::atomic<unsigned> forks = 0;

  unsigned forks_when_made_ = forks;
};

}  // namespace tether::detail
