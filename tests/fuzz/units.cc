// Durations and sizes as people write them.
#include "common/units.h"

#include "tests/fuzz/fuzz.h"

namespace tether::common {

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using fuzz::require;
  const std::string_view text = fuzz::text(data, size);
  if (const auto duration = parse_duration(text)) {
    require(duration->count() >= 0 && *duration <= kLongestDuration, "a duration is in range");
    const auto shown = parse_duration(format_duration(*duration));
    require(shown && std::chrono::abs(*shown - *duration) <=
                         *duration / 20 + std::chrono::milliseconds{1},
            "a duration that is shown reads back as nearly the same");
  }
  if (const auto bytes = parse_size(text)) {
    require(*bytes < std::uint64_t{1} << 62, "a size is in range");
    require(*bytes >= std::uint64_t{1} << 61 || parse_size(format_size(*bytes)).has_value(),
            "a size that is shown reads back");
  }
  return 0;
}

}  // namespace tether::common
