#include "daemon/cluster/presence.h"

#include <algorithm>

#include "daemon/cluster/address.h"

namespace tether::cluster {
namespace {

// An outage may begin just before a renewal, so a node survives one of 5/6 of its lease.
constexpr int kRenewalsPerLease = 6;
constexpr auto kRetryPause = std::chrono::milliseconds{250};

// Lets go of a lock for as long as it lives.
class Unlocked {
 public:
  explicit Unlocked(std::unique_lock<std::mutex>& lock) : lock_(lock) { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  std::unique_lock<std::mutex>& lock_;
};

}  // namespace

Presence::Presence(runtime::Loop& loop, const core::Rendezvous& rendezvous, core::NodeId id,
                   std::string folder, bool is_on_roster, Callbacks callbacks)
    : loop_(loop),
      rendezvous_(rendezvous),
      lease_(static_cast<std::int64_t>(id)),
      folder_(std::move(folder)),
      callbacks_(std::make_shared<Callbacks>(std::move(callbacks))),
      etcd_(rendezvous),
      is_on_roster_(is_on_roster),
      watches_all_(is_on_roster),
      watcher_([this](const std::stop_token& stop) { watch(stop); }),
      writer_([this](const std::stop_token& stop) { write(stop); }) {}

Presence::~Presence() {
  watcher_.request_stop();
  writer_.request_stop();
  etcd_.close();
}

void Presence::note_on_roster() {
  const std::lock_guard lock{mutex_};
  is_on_roster_ = true;
}

void Presence::listen(core::Hearing hearing) {
  const std::lock_guard lock{mutex_};
  watches_all_ = hearing == core::Hearing::all_keys;
  lists_all_ = lists_all_ || hearing == core::Hearing::all_keys_once;
  following_.request_stop();
}

void Presence::publish(const std::string& key, std::string value) {
  const std::lock_guard lock{mutex_};
  std::string& wanted = values_[key].wanted;
  if (value == wanted) return;
  wanted = std::move(value);
  changed_.notify_all();
}

void Presence::propose(GuardedPut put) {
  const std::lock_guard lock{mutex_};
  proposal_ = std::move(put);
  changed_.notify_all();
}

bool Presence::is_written() const {
  const std::lock_guard lock{mutex_};
  return has_lapsed_ || std::ranges::all_of(values_, [](const auto& entry) {
           return entry.second.wanted == entry.second.written;
         });
}

Presence::Values::iterator Presence::next_to_write() {
  return std::ranges::find_if(
      values_, [](const auto& entry) { return entry.second.wanted != entry.second.written; });
}

void Presence::forget_writes() {
  for (auto& [key, value] : values_) value.written.clear();
}

void Presence::write(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    try {
      std::unique_lock lock{mutex_};
      changed_.wait_until(lock, stop, renew_at_,
                          [&] { return next_to_write() != values_.end() || proposal_; });
      if (std::chrono::steady_clock::now() >= renew_at_) renew(lock);
      if (has_lapsed_) return tell([](const Callbacks& to) { to.on_lapsed(); });
      write_once(lock);
    } catch (const EtcdError& error) {
      recover(error, stop);
    }
  }
}

void Presence::renew(std::unique_lock<std::mutex>& lock) {
  const bool is_on_roster = is_on_roster_;
  const bool is_first = renew_at_ == std::chrono::steady_clock::time_point{};
  const core::Time asked_at = runtime::now().time;
  bool is_alive = false;
  {
    const Unlocked meanwhile{lock};
    is_alive = (is_on_roster || !is_first) && etcd_.keep_alive(lease_);
    if (!is_alive && !is_on_roster) etcd_.grant(lease_, rendezvous_.lease);
  }
  has_lapsed_ = !is_alive && is_on_roster;
  if (has_lapsed_) return;
  has_key_ = has_key_ && is_alive;
  if (!is_alive || std::chrono::steady_clock::now() < rewrites_until_) forget_writes();
  renew_at_ = std::chrono::steady_clock::now() + rendezvous_.lease / kRenewalsPerLease;
  // An etcd that is full renews leases and takes no writes. That is no better than none.
  has_hidden_renewal_ = is_behind_;
  if (!is_behind_) tell([asked_at](const Callbacks& to) { to.on_renewed(asked_at); });
}

void Presence::write_once(std::unique_lock<std::mutex>& lock) {
  is_behind_ = true;
  if (const auto next = next_to_write(); next != values_.end()) {
    std::string value = next->second.wanted;
    next->second.written.clear();  // A write that fails may have happened all the same.
    const auto until =
        std::exchange(rewrites_until_, std::chrono::steady_clock::now() + rendezvous_.lease);
    {
      const Unlocked meanwhile{lock};
      etcd_.put(next->first, value, lease_);
    }
    rewrites_until_ = until;
    next->second.written = std::move(value);
    if (!std::exchange(has_key_, true) && !is_on_roster_ && !watches_all_) {
      lists_all_ = true;
      following_.request_stop();
    }
    tell([](const Callbacks& to) { to.on_written(); });
  } else if (const auto proposal = proposal_) {
    {
      const Unlocked meanwhile{lock};
      etcd_.put(*proposal, lease_);
    }
    if (proposal_ == proposal) proposal_.reset();
  }
  // After an outage, the last renewal that was told of is old.
  if (std::exchange(has_hidden_renewal_, false)) renew_at_ = std::chrono::steady_clock::now();
  is_behind_ = false;
}

void Presence::watch(const std::stop_token& stop) {
  tell([address = rendezvous_.address.empty()
                      ? address_towards(rendezvous_.endpoints[0], stop)
                      : rendezvous_.address](const Callbacks& to) { to.on_address(address); });
  while (!stop.stop_requested()) {
    std::unique_lock lock{mutex_};
    const core::Hearing hearing = watches_all_ ? core::Hearing::all_keys
                                  : lists_all_ ? core::Hearing::all_keys_once
                                               : core::Hearing::public_keys;
    const FirstNames first{watches_all_ || lists_all_ ? "" : kFirstPublicName,
                           watches_all_ ? "" : kFirstPublicName};
    lists_all_ = false;
    following_ = std::stop_source{};
    const std::stop_token until_changed = following_.get_token();
    lock.unlock();
    const auto pass_on = [&](std::vector<Change> changes, std::int64_t listed_at) {
      tell([news = std::move(changes), listed_at, hearing](const Callbacks& to) mutable {
        to.on_changes(std::move(news), listed_at, hearing);
      });
    };
    try {
      etcd_.follow(folder_, pass_on, first, until_changed);
    } catch (const EtcdError& error) {
      recover(error, stop);
      lock.lock();
      lists_all_ = !is_on_roster_;
    }
  }
}

void Presence::recover(const EtcdError& error, const std::stop_token& stop) {
  if (*error.what() != '\0') tell([error](const Callbacks& to) { to.on_error(error); });
  std::unique_lock lock{mutex_};
  changed_.wait_for(lock, stop, kRetryPause, [] { return false; });
}

void Presence::tell(std::function<void(const Callbacks&)> news) {
  loop_.post([weak = std::weak_ptr{callbacks_}, news = std::move(news)] {
    if (const auto callbacks = weak.lock()) news(*callbacks);
  });
}

}  // namespace tether::cluster
