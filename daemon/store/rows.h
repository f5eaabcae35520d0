// What the store's reading and writing have in common.
#pragma once

#include <algorithm>
#include <cstdint>

#include "daemon/core/model/task.h"
#include "daemon/store/codec.h"
#include "daemon/store/sqlite.h"

namespace tether::store {

// SQLite's integers are signed. A number beyond them matches no row, as the largest does not.
template <typename Number>
std::int64_t key(Number number) {
  return static_cast<std::int64_t>(std::min<std::uint64_t>(core::number(number), INT64_MAX));
}

inline std::int64_t key(core::WallTime time) { return time.time_since_epoch().count(); }

// Whether an item of a batch belongs in the index `notable_tasks`.
inline bool is_notable(const core::Task& task) {
  return (has_ended(task.state) && task.is_troubled()) || !task.earlier.empty();
}

template <typename Row>
Row decode_column(const Database& database, const Query& query, int column) {
  std::optional<Row> row = decode<Row>(query.bytes(column));
  if (!row) database.fail_damaged("a row cannot be decoded");
  return std::move(*row);
}

}  // namespace tether::store
