// What tether-watch tells its keeper, which passes the latest on to the daemon.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/parse_number.h"

namespace tether::keeper {

// A datagram is this, and then FileNotice::encode().
inline constexpr std::string_view kFilesKey = "TETHER_FILES=";

struct FileNotice {
  std::chrono::nanoseconds changed_at{};  // Of the latest change, on CLOCK_MONOTONIC. 0: never.
  std::string path;                       // Of a file that changed then. Empty if none matches.

  std::string encode() const { return std::to_string(changed_at.count()) + " " + path; }

  static std::optional<FileNotice> decode(std::string_view text) {
    const std::size_t space = text.find(' ');
    const auto at = common::parse_number<std::int64_t>(text.substr(0, space));
    if (!at || space == std::string_view::npos) return std::nullopt;
    return FileNotice{std::chrono::nanoseconds{*at}, std::string{text.substr(space + 1)}};
  }
};

}  // namespace tether::keeper
