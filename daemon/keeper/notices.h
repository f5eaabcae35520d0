// What a task sends to its keeper's socket: the protocol of sd_notify(3), and keys of our own.
// TETHER_FAIL= takes the rest of the datagram as the message of a failure, and TETHER_OOM=1 before
// it says that memory ran out. A datagram that starts with kStandstillKey is tether-sampler's,
// and one with kFilesKey is tether-watch's.
#pragma once

#include <chrono>
#include <string_view>

#include "daemon/keeper/formats/keeper.pb.h"

namespace tether::keeper {

inline constexpr std::string_view kStandstillKey = "TETHER_STANDSTILL=";

// Takes one datagram, which came at that monotonic time. Returns whether the daemon must hear of it
// at once: it is more than a sign of life.
bool take_notice(std::string_view datagram, std::chrono::nanoseconds now, Report::Notices& notices);

}  // namespace tether::keeper
