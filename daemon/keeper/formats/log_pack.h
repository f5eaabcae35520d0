// The short logs of a batch's items, in two files for the whole group. They take the place of each
// item's record and segment, which would be 200,000 files for 100,000 items.
//
//   items.pack    log segments, one after another
//   items.index   16 bytes for each task, by its index: the offset (64 bits) and the size (64) of
//                 the only segment of its first attempt. Zeros if that is not in the pack.
//
// An item's own files are removed last, so a reader that misses them finds its log here.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tether::keeper {

inline constexpr std::uint64_t kLargestPackedLog = 16 << 10;

// The first attempt of an item. It is gone, and no daemon will ask for its record again.
struct EndedItem {
  std::uint64_t index = 0;
  std::string record_name;
  std::uint64_t disk_bytes = 0;  // Of its log: at most kLargestPackedLog.
};

// Moves their logs into the pack, and removes their files. What cannot be moved stays as it is.
// Only one thread may do this for a folder.
void pack_logs(const std::string& folder, const std::vector<EndedItem>& items);

// The segment of the attempt that had this record, if it is in a pack. Throws std::system_error if
// a file that is there cannot be opened.
std::optional<std::string> read_packed_log(const std::string& record_path);

}  // namespace tether::keeper
