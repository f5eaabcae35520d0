#include "client/src/member/hosted_threads.h"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <csignal>

#include <fmt/format.h>
#include "client/src/member/background.h"
#include "common/text.h"
#include "common/units.h"

namespace tether::detail {
namespace {

constexpr std::chrono::seconds kInterruptPeriod{1};
constexpr std::size_t kLongestThreadName = 15;

thread_local const HostedThreads* host = nullptr;

void do_nothing(int /*signal*/) {}

// A token cannot be triggered twice, but a signal with a handler ends a blocking system call with
// EINTR, and so lets the thread look at its token again. SIGURG is otherwise ignored, so a stray
// one is harmless. A program that has a use of its own for it is left alone.
void interrupt(std::thread& thread) {
  struct sigaction action {};
  ::sigaction(SIGURG, nullptr, &action);
  if (action.sa_handler != SIG_DFL && action.sa_handler != do_nothing) return;
  action = {};
  action.sa_handler = do_nothing;
  ::sigaction(SIGURG, &action, nullptr);
  ::pthread_kill(thread.native_handle(), SIGURG);
}

}  // namespace

bool HostedThreads::start(const std::string& name, std::function<void()> body) {
  join_ended();
  const std::lock_guard guard{mutex_};
  if (closed_) return false;
  std::list<Hosted> added(1);
  Hosted& hosted = added.front();
  hosted.name = name;
  hosted.thread = std::thread{[this, &hosted, body = std::move(body)]() mutable {
    host = this;
    ::pthread_setname_np(::pthread_self(), hosted.name.substr(0, kLongestThreadName).c_str());
    body();
    body = nullptr;
    const std::lock_guard ending{mutex_};
    hosted.ended = true;
    changed_.notify_all();
  }};
  threads_.splice(threads_.end(), added);
  return true;
}

bool HostedThreads::has_caller() const { return host == this; }

void HostedThreads::join_ended() {
  std::list<Hosted> ended;
  std::unique_lock guard{mutex_};
  for (auto next = threads_.begin(); next != threads_.end();) {
    const auto hosted = next++;
    if (hosted->ended) ended.splice(ended.end(), threads_, hosted);
  }
  guard.unlock();
  for (Hosted& hosted : ended) hosted.thread.join();
}

void HostedThreads::join_all() {
  std::unique_lock guard{mutex_};
  closed_ = true;
  const auto have_ended = [this] { return std::ranges::all_of(threads_, &Hosted::ended); };
  for (unsigned round = 1; !changed_.wait_for(guard, kInterruptPeriod, have_ended); ++round) {
    for (Hosted& hosted : threads_) {
      if (hosted.ended) continue;
      interrupt(hosted.thread);
      if (round == 1 || !std::has_single_bit(round)) continue;
      warn(fmt::format("the thread {} has not ended {} after it was told to stop",
                       common::in_quotes(hosted.name),
                       common::format_duration(round * kInterruptPeriod)));
    }
  }
  guard.unlock();
  join_ended();
}

}  // namespace tether::detail
