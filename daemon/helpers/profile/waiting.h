// Decides which samples are waits for other ranks, and says where a sample is. Pure.
#pragma once

#include <map>
#include <string>

#include "daemon/helpers/profile/model.h"

namespace tether::profile {

// Goes by the surest kind of wait that the family shows. So in a job that uses collectives, a rank
// that waits for a server's data is working, while in a job that meets at a server it is waiting.
void mark_waiting(const Family& family, const StackTable& table);

// The time that a rank spends at one place of the program, with one of `is_shown_waiting`'s values.
struct PlaceShare {
  double share = 0;
  const Sample* commonest = nullptr;  // One of those that have the commonest stack there.
};

// By the place's summary, such as "augment (data.py:40)".
std::map<std::string, PlaceShare> places_of(const Rank& rank, bool waiting,
                                            const StackTable& table);

}  // namespace tether::profile
