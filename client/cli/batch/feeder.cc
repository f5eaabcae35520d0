#include "client/cli/batch/feeder.h"

#include <algorithm>

#include "common/text.h"
#include "tether/error.h"

namespace tether::cli {
namespace {

constexpr files::Portion kLaterPortion{2000, 1 << 20};
constexpr std::size_t kLongestInputError = 1000;

unsigned most_pending(const std::vector<std::string>& items, const FeedOptions& options) {
  std::size_t bytes = 1;
  for (const std::string& item : items) bytes += item.size();
  const std::size_t fitting = options.ahead.bytes * items.size() / bytes;
  return std::max<std::size_t>(std::min(fitting, options.ahead.items), options.at_once);
}

}  // namespace

FeedResult feed_items(const Group& group, files::ItemSource& source, const FeedOptions& options) {
  FeedResult result{.taken = options.submitted};
  const auto send = [&](const std::vector<std::string>& items, bool is_last) {
    return group.add_items(result.taken, items,
                           {.last = is_last,
                            .error = common::shorten(result.error, kLongestInputError),
                            .detach = is_last && options.detach,
                            .most_pending = most_pending(items, options)});
  };
  for (;;) {
    std::vector<std::string> items;
    try {
      source.read(kLaterPortion, items);
    } catch (const files::FileError& error) {
      result.error = error.what();
    }
    const bool is_last = source.has_ended() || !result.error.empty();
    ItemsAdded added;
    try {
      added = send(items, is_last);
    } catch (const Error& refusal) {
      if (refusal.code() != ErrorCode::invalid_argument &&
          refusal.code() != ErrorCode::resource_exhausted) {
        throw;
      }
      result.error = refusal.what();
      send({}, true);
      return result;
    }
    result.was_cut_off = added.ended && (!is_last || added.count < result.taken + items.size());
    result.taken = added.count;
    if (is_last || added.ended) return result;
  }
}

}  // namespace tether::cli
