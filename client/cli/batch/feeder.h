// Hands the items that are still to come from a pipe to a batch that has begun.
#pragma once

#include <cstdint>
#include <string>

#include "client/files/item_source.h"
#include "tether/group.h"

namespace tether::cli {

// What is read before a batch is submitted. It is also how far the reading then keeps ahead of the
// tasks. A producer that is done at once thus gives a whole batch, as a file does.
inline constexpr files::Portion kRunAhead{20'000, 8 << 20, std::chrono::milliseconds{30},
                                          std::chrono::milliseconds{200}};
// `submit` should return as soon as its input has ended, so it takes far more.
inline constexpr files::Portion kSubmitAhead{200'000, 32 << 20, std::chrono::milliseconds{100},
                                             std::chrono::milliseconds{500}};

struct FeedOptions {
  std::uint64_t submitted = 0;  // How many items the group has got so far.
  files::Portion ahead;
  unsigned at_once = 0;  // At least so many are kept pending, however long they are.
  bool detach = false;   // At the end, as in AddItemsOptions.
};

struct FeedResult {
  std::uint64_t taken = 0;   // How many items the group has in the end.
  bool was_cut_off = false;  // It ended while more were to come.
  std::string error;  // Of the input, or the daemon's reason to refuse more. The group knows it.
};

// Blocks until the input or the group has ended.
FeedResult feed_items(const Group& group, files::ItemSource& source, const FeedOptions& options);

}  // namespace tether::cli
