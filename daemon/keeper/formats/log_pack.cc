#include "daemon/keeper/formats/log_pack.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "common/fd.h"
#include "common/parse_number.h"
#include "daemon/keeper/formats/little_endian.h"
#include "daemon/keeper/formats/log_format.h"

namespace tether::keeper {
namespace {

constexpr const char* kPackName = "items.pack";
constexpr const char* kIndexName = "items.index";
constexpr std::size_t kEntrySize = 16;

std::string read_at(const common::Fd& file, std::uint64_t at, std::size_t size) {
  std::string bytes(size, '\0');
  const ssize_t got = ::pread(file.get(), bytes.data(), size, static_cast<off_t>(at));
  bytes.resize(got > 0 ? static_cast<std::size_t>(got) : 0);
  return bytes;
}

bool write_at(const common::Fd& file, std::uint64_t at, std::string_view bytes) {
  return ::pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(at)) ==
         static_cast<ssize_t>(bytes.size());
}

class PackWriter {
 public:
  explicit PackWriter(const common::Fd& folder)
      : pack_(::openat(folder.get(), kPackName, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)),
        index_(::openat(folder.get(), kIndexName, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)),
        end_(::lseek(pack_.get(), 0, SEEK_END)) {}

  bool add(std::uint64_t index, std::string_view segment) {
    std::string entry;
    append_number(entry, static_cast<std::uint64_t>(end_));
    append_number(entry, static_cast<std::uint64_t>(segment.size()));
    if (!write_at(pack_, end_, segment) || !write_at(index_, index * kEntrySize, entry))
      return false;
    end_ += static_cast<off_t>(segment.size());
    return true;
  }

 private:
  common::Fd pack_;
  common::Fd index_;
  off_t end_;
};

std::string read_part(const std::string& path, std::uint64_t at, std::size_t size) {
  const common::Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file && errno != ENOENT) common::throw_errno("cannot open " + path);
  return read_at(file, at, size);
}

}  // namespace

void pack_logs(const std::string& folder, const std::vector<EndedItem>& items) {
  const common::Fd place{::open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
  if (!place) return;
  std::optional<PackWriter> writer;
  for (const EndedItem& item : items) {
    if (item.disk_bytes > 0) {
      const std::string name = segment_path(item.record_name, 0);
      const std::string segment =
          read_at(common::Fd{::openat(place.get(), name.c_str(), O_RDONLY | O_CLOEXEC)}, 0,
                  item.disk_bytes + 1);
      if (!writer) writer.emplace(place);
      if (segment.size() != item.disk_bytes || !writer->add(item.index, segment)) continue;
      ::unlinkat(place.get(), name.c_str(), 0);
    }
    ::unlinkat(place.get(), item.record_name.c_str(), 0);
  }
}

std::optional<std::string> read_packed_log(const std::string& record_path) {
  const std::string folder = record_path.substr(0, record_path.rfind('/') + 1);
  const std::string_view name = std::string_view{record_path}.substr(folder.size());
  if (!name.starts_with('t') || !name.ends_with("-1")) return std::nullopt;
  const auto index = common::parse_number<std::uint32_t>(name.substr(1, name.size() - 3));
  const std::string entry =
      index ? read_part(folder + kIndexName, *index * kEntrySize, kEntrySize) : "";
  const auto size = entry.size() == kEntrySize ? read_number<std::uint64_t>(entry, 8) : 0;
  if (size == 0 || size > kLargestPackedLog) return std::nullopt;
  return read_part(folder + kPackName, read_number<std::uint64_t>(entry, 0), size);
}

}  // namespace tether::keeper
