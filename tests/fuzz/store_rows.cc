// The blobs in the store's tables.
#include "daemon/core/model/changes.h"
#include "daemon/store/codec.h"
#include "tests/fuzz/fuzz.h"

namespace tether {
namespace {

template <typename Row>
void read_as(std::string_view bytes) {
  const std::optional<Row> row = store::decode<Row>(bytes);
  if (!row) return;
  const std::string written = store::encode(*row);
  const std::optional<Row> again = store::decode<Row>(written);
  fuzz::require(again && store::encode(*again) == written, "a row reads back as it was written");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes = fuzz::text(data, size);
  read_as<core::GroupSpec>(bytes);
  read_as<core::TaskSpec>(bytes);
  read_as<core::GroupRun>(bytes);
  read_as<core::Task>(bytes);
  read_as<core::Resource>(bytes);
  read_as<core::Counters>(bytes);
  return 0;
}

}  // namespace tether
