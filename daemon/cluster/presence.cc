#include "daemon/cluster/presence.h"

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
                   std::string folder, std::string key, bool is_on_roster, Callbacks callbacks)
    : loop_(loop),
      rendezvous_(rendezvous),
      lease_(static_cast<std::int64_t>(id)),
      folder_(std::move(folder)),
      key_(std::move(key)),
      callbacks_(std::make_shared<Callbacks>(std::move(callbacks))),
      etcd_(rendezvous),
      is_on_roster_(is_on_roster),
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

void Presence::publish(std::string value) {
  const std::lock_guard lock{mutex_};
  if (value == wanted_) return;
  wanted_ = std::move(value);
  changed_.notify_all();
}

void Presence::propose(GuardedPut put) {
  const std::lock_guard lock{mutex_};
  proposal_ = std::move(put);
  changed_.notify_all();
}

bool Presence::is_written() const {
  const std::lock_guard lock{mutex_};
  return has_lapsed_ || wanted_ == written_;
}

void Presence::write(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    try {
      std::unique_lock lock{mutex_};
      changed_.wait_until(lock, stop, renew_at_, [&] { return wanted_ != written_ || proposal_; });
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
  if (!is_alive) written_.clear();
  renew_at_ = std::chrono::steady_clock::now() + rendezvous_.lease / kRenewalsPerLease;
  // An etcd that is full renews leases and takes no writes. That is no better than none.
  has_hidden_renewal_ = is_behind_;
  if (!is_behind_) tell([asked_at](const Callbacks& to) { to.on_renewed(asked_at); });
}

void Presence::write_once(std::unique_lock<std::mutex>& lock) {
  is_behind_ = true;
  if (wanted_ != written_) {
    std::string value = wanted_;
    written_.clear();  // A write that fails may have happened all the same.
    std::int64_t revision = 0;
    {
      const Unlocked meanwhile{lock};
      revision = etcd_.put(key_, value, lease_);
    }
    written_ = std::move(value);
    written_at_ = revision;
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
    try {
      etcd_.follow(folder_, [this](std::vector<Change> changes, std::int64_t listed_at) {
        check_own_key(changes);
        tell([news = std::move(changes), listed_at](const Callbacks& to) mutable {
          to.on_changes(std::move(news), listed_at);
        });
      });
    } catch (const EtcdError& error) {
      recover(error, stop);
    }
  }
}

// A write that timed out may land after a later one.
void Presence::check_own_key(const std::vector<Change>& changes) {
  const std::lock_guard lock{mutex_};
  for (const Change& change : changes) {
    if (change.key != key_ || !change.value || written_.empty() || change.modified <= written_at_)
      continue;
    written_ = *change.value;
    changed_.notify_all();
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
