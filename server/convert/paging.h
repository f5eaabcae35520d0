#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string>

#include "common/text.h"
#include "daemon/core/model/types.h"

namespace tether::server {

template <typename Number>
Number parse_token(const std::string& token, Number first_page) {
  if (token.empty()) return first_page;
  const auto [end, error] = std::from_chars(token.data(), token.data() + token.size(), first_page);
  if (error != std::errc{} || end != token.data() + token.size()) {
    throw core::Refusal{core::Refusal::Code::invalid,
                        "page_token: " + common::in_quotes(token) + " is not from this daemon"};
  }
  return first_page;
}

inline std::uint32_t page_size(std::uint32_t wanted, std::uint32_t largest) {
  return wanted == 0 ? largest : std::min(wanted, largest);
}

}  // namespace tether::server
