// The event loop, and the threads that take slow work off it. Unless it says otherwise, all of the
// runtime is used on the loop's thread only.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "daemon/core/model/types.h"

namespace tether::runtime {

using Action = std::function<void()>;

core::Now now();

class Loop {
 public:
  Loop();
  ~Loop();

  void run();
  // These two may be called from any thread.
  void stop();
  void post(Action action);

 private:
  friend class Timer;
  friend class Watch;
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Runs an action once, later. All timers share one timerfd. Destroying one cancels it.
class Timer {
 public:
  explicit Timer(Loop& loop) : loop_(loop) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  void start(core::Time at, Action action);
  void start(core::Duration delay, Action action) { start(now().time + delay, std::move(action)); }
  void cancel();
  std::optional<core::Time> due() const;

 private:
  friend class Loop;
  Loop& loop_;
  std::optional<std::multimap<core::Time, Timer*>::iterator> place_;
  Action action_;
};

// Waits for a descriptor, which must outlive it. Each wait fires once, and never after the Watch is
// destroyed.
class Watch {
 public:
  Watch(Loop& loop, int fd);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  void when_readable(Action action);
  // Does nothing if such a wait is under way.
  void when_writable(Action action);

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

// Threads for work that may block. With one thread, work is done in the order given.
class Workers {
 public:
  explicit Workers(int threads);
  // Finishes the work that has been given.
  ~Workers();

  void post(Action work);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tether::runtime
