#include "daemon/keeper/formats/record.h"

#include <sched.h>
#include <unistd.h>

#include <cerrno>

#include "common/fd.h"
#include "daemon/keeper/formats/little_endian.h"

namespace tether::keeper {
namespace {

constexpr std::string_view kMagic = "TREC";
constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kHeaderSize = 16;

std::uint32_t checksum(std::string_view bytes) {
  std::uint32_t hash = 0x811c9dc5;
  for (const char c : bytes) hash = (hash ^ static_cast<unsigned char>(c)) * 0x01000193;
  return hash;
}

}  // namespace

std::string encode_record(const Report& report) {
  Report kept = report;
  kept.clear_output_tail();
  kept.clear_error_file();
  kept.clear_survivors();
  kept.clear_typed();
  if (kept.has_notices()) {
    kept.mutable_notices()->clear_standstill();
    kept.mutable_notices()->clear_files();
  }
  const std::string payload = kept.SerializeAsString();
  std::string bytes{kMagic};
  append_number(bytes, kVersion);
  append_number(bytes, static_cast<std::uint32_t>(payload.size()));
  append_number(bytes, checksum(payload));
  return bytes + payload;
}

std::optional<Report> decode_record(std::string_view bytes) {
  if (bytes.size() < kHeaderSize || !bytes.starts_with(kMagic) ||
      read_number<std::uint32_t>(bytes, 4) != kVersion) {
    return std::nullopt;
  }
  const std::string_view payload = bytes.substr(kHeaderSize, read_number<std::uint32_t>(bytes, 8));
  Report report;
  if (checksum(payload) != read_number<std::uint32_t>(bytes, 12) ||
      !report.ParseFromArray(payload.data(), static_cast<int>(payload.size()))) {
    return std::nullopt;
  }
  return report;
}

bool write_record(int fd, const Report& report) {
  const std::string bytes = encode_record(report);
  const ssize_t written = ::pwrite(fd, bytes.data(), bytes.size(), 0);
  if (written == static_cast<ssize_t>(bytes.size())) return true;
  if (written >= 0) errno = ENOSPC;
  return false;
}

std::optional<Report> read_record(const std::string& path) {
  // A read that overlaps a write may see some of each.
  for (int tries = 0; tries < 100; ++tries) {
    const std::optional<std::string> bytes = common::read_file(path, 4 * kRecordSize);
    if (!bytes || bytes->empty()) break;
    if (std::optional<Report> report = decode_record(*bytes)) return report;
    ::sched_yield();
  }
  return std::nullopt;
}

}  // namespace tether::keeper
