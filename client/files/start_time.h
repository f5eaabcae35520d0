// Times of the wall clock as people write them, for `--at`.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tether/status.h"

namespace tether::files {

// Reads a time of day ("02:00", "5:30pm", "noon"), with or without a day before or after it
// ("tomorrow", "friday", "2026-12-31"), or a time of ISO 8601. It is local unless it ends in "Z" or
// an offset. Without a date it is the first such time after `now`. Nothing for anything else.
std::optional<Time> parse_start_time(std::string_view text, Time now);

// "2026-12-25 10:49:16", in the caller's time zone.
std::string local_time(Time time);

}  // namespace tether::files
