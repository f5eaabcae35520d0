#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "daemon/runtime/loop/call.h"

namespace tether::runtime {

// Callbacks by key. One may add or drop any of them, itself too, while it is being called.
template <typename Key, typename... News>
class Watchers {
 public:
  using Callback = std::function<void(News...)>;

  Hold add(Key key, Callback callback) {
    const Place place{key, next_++};
    callbacks_->emplace(place, std::make_shared<Callback>(std::move(callback)));
    return hold_until([callbacks = std::weak_ptr{callbacks_}, place] {
      if (const auto alive = callbacks.lock()) const auto dropped = alive->extract(place);
    });
  }

  void tell(Key key, const News&... news) {
    const Place end{key, next_};
    for (Place place{key, 0};; ++place.second) {
      const auto entry = callbacks_->lower_bound(place);
      if (entry == callbacks_->end() || entry->first >= end) return;
      place = entry->first;
      const std::shared_ptr<Callback> callback = entry->second;
      (*callback)(news...);
    }
  }

  bool has(Key key) const {
    const auto entry = callbacks_->lower_bound({key, 0});
    return entry != callbacks_->end() && entry->first.first == key;
  }

  std::set<Key> keys() const {
    std::set<Key> all;
    for (const auto& [place, callback] : *callbacks_) all.insert(place.first);
    return all;
  }

 private:
  using Place = std::pair<Key, std::uint64_t>;
  using Map = std::map<Place, std::shared_ptr<Callback>>;

  std::shared_ptr<Map> callbacks_ = std::make_shared<Map>();
  std::uint64_t next_ = 0;
};

}  // namespace tether::runtime
