// An attempt's record: the file that claims it, and that says how it went.
//
// Whoever holds its flock(2) is the attempt's keeper, and once it is not empty the attempt is never
// started again. It is "TREC", then three 32-bit numbers (version, size, FNV-1a checksum), then a
// Report. It stays within one disk block and is overwritten in place, so a full disk cannot stop a
// keeper from recording its task's exit.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/keeper/formats/keeper.pb.h"

namespace tether::keeper {

inline constexpr std::size_t kRecordSize = 4096;

std::string encode_record(const Report& report);
std::optional<Report> decode_record(std::string_view bytes);

// False, with errno set, on failure.
bool write_record(int fd, const Report& report);

// May be called while the keeper writes. Nothing if the file is missing, empty or damaged.
std::optional<Report> read_record(const std::string& path);

}  // namespace tether::keeper
