#include "client/src/member/on_terminate.h"

#include <cstdlib>
#include <exception>
#include <mutex>
#include <set>

#include "client/src/member/membership.h"

namespace tether::detail {
namespace {

struct TerminateWatch {
  using Members = std::set<std::weak_ptr<Membership>, std::owner_less<>>;

  static void on_terminate();

  // It is never destroyed, since the process may terminate while it exits.
  static TerminateWatch& get() {
    static auto* const watch = new TerminateWatch;
    return *watch;
  }

  std::timed_mutex mutex;  // In a forked child it may stay locked for ever.
  Members members;
  const std::terminate_handler next = std::set_terminate(on_terminate);
};

void TerminateWatch::on_terminate() {
  TerminateWatch& watch = get();
  Members waiting;
  if (const std::unique_lock lock{watch.mutex, std::chrono::milliseconds{100}}) {
    waiting = watch.members;
  }
  for (const std::weak_ptr<Membership>& each : waiting) {
    const std::shared_ptr<Membership> member = each.lock();
    if (member && !member->is_inherited()) member->await_callbacks();
  }
  if (watch.next != nullptr) watch.next();
  std::abort();
}

}  // namespace

void finish_callbacks_on_terminate(const std::shared_ptr<Membership>& membership) {
  TerminateWatch& watch = TerminateWatch::get();
  const std::lock_guard lock{watch.mutex};
  std::erase_if(watch.members, [](const auto& each) { return each.expired(); });
  watch.members.insert(membership);
}

}  // namespace tether::detail
