// Numbers in the keeper's messages and files.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tether::keeper {

template <typename Unsigned>
void append_number(std::string& bytes, Unsigned number) {
  for (std::size_t i = 0; i < sizeof number; ++i) bytes += static_cast<char>(number >> (8 * i));
}

// The caller has checked that `bytes` is long enough.
template <typename Unsigned>
Unsigned read_number(std::string_view bytes, std::size_t at) {
  Unsigned number = 0;
  for (std::size_t i = 0; i < sizeof number; ++i) {
    number |= static_cast<Unsigned>(static_cast<unsigned char>(bytes[at + i])) << (8 * i);
  }
  return number;
}

}  // namespace tether::keeper
