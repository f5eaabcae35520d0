#include "daemon/runtime/loop/loop.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "common/fd.h"
#include "common/os/clock.h"

namespace tether::runtime {

namespace asio = boost::asio;
using Descriptor = asio::posix::stream_descriptor;
using namespace std::chrono_literals;

core::Now now() { return {core::Time{os::monotonic_now()}, core::WallTime{os::wall_now()}}; }

// Asio's own timers read the clock through the C library; see os::monotonic_now().
struct Loop::Impl {
  std::multimap<core::Time, Timer*> timers;
  core::Time armed_for = core::Time::max();
  asio::io_context context{1};
  Descriptor timerfd{context};

  void arm() {
    if (timers.empty() || timers.begin()->first >= armed_for) return;
    armed_for = timers.begin()->first;
    const core::Duration delay = std::max<core::Duration>(armed_for - now().time, 1ns);
    const itimerspec setting{.it_value = {delay / 1s, (delay % 1s).count()}};
    ::timerfd_settime(timerfd.native_handle(), 0, &setting, nullptr);
  }

  void await_timers() {
    timerfd.async_wait(Descriptor::wait_read, [this](const boost::system::error_code&) {
      std::uint64_t expirations = 0;
      [[maybe_unused]] auto got = ::read(timerfd.native_handle(), &expirations, sizeof expirations);
      armed_for = core::Time::max();
      const core::Time time = now().time;
      while (!timers.empty() && timers.begin()->first <= time) {
        Timer& timer = *timers.begin()->second;
        const Action action = std::move(timer.action_);
        timer.cancel();
        action();
      }
      arm();
      await_timers();
    });
  }
};

Loop::Loop() : impl_(std::make_unique<Impl>()) {
  const int fd = ::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
  if (fd < 0) common::throw_errno("cannot make a timer");
  impl_->timerfd.assign(fd);
  impl_->await_timers();
}

Loop::~Loop() = default;

void Loop::run() {
  impl_->context.restart();
  impl_->context.run();
}

void Loop::stop() { impl_->context.stop(); }

void Loop::post(Action action) { asio::post(impl_->context, std::move(action)); }

void Timer::start(core::Time at, Action action) {
  cancel();
  action_ = std::move(action);
  place_ = loop_.impl_->timers.emplace(at, this);
  loop_.impl_->arm();
}

void Timer::cancel() {
  if (place_) loop_.impl_->timers.erase(*std::exchange(place_, std::nullopt));
  // The action may be all that keeps this timer's owner alive.
  const Action dropped = std::exchange(action_, nullptr);
}

std::optional<core::Time> Timer::due() const {
  return place_ ? std::optional{(*place_)->first} : std::nullopt;
}

struct Watch::Impl {
  Descriptor descriptor;
  bool awaiting_write = false;
};

Watch::Watch(Loop& loop, int fd)
    : impl_(std::make_shared<Impl>(Impl{Descriptor{loop.impl_->context, fd}})) {}

Watch::~Watch() { impl_->descriptor.release(); }

void Watch::when_readable(Action action) {
  impl_->descriptor.async_wait(
      Descriptor::wait_read,
      [alive = std::weak_ptr{impl_}, action = std::move(action)](const boost::system::error_code&) {
        if (!alive.expired()) action();
      });
}

void Watch::when_writable(Action action) {
  if (std::exchange(impl_->awaiting_write, true)) return;
  impl_->descriptor.async_wait(
      Descriptor::wait_write,
      [alive = std::weak_ptr{impl_}, action = std::move(action)](const boost::system::error_code&) {
        if (alive.expired()) return;
        alive.lock()->awaiting_write = false;
        action();
      });
}

struct Workers::Impl : asio::thread_pool {
  using thread_pool::thread_pool;
};

Workers::Workers(int threads) : impl_(std::make_unique<Impl>(threads)) {}

Workers::~Workers() { impl_->join(); }

void Workers::post(Action work) { asio::post(*impl_, std::move(work)); }

}  // namespace tether::runtime
