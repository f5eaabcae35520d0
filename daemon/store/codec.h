// The core's structs as the blobs that the tables hold: MessagePack maps, keyed by field name. A
// field that a blob lacks takes its default, so fields can be added without a migration. None may
// be renamed.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tether::store {

// For GroupSpec, TaskSpec, GroupRun, Task, Resource, Member, QueueSettings and Counters; and for
// Node and Verdict, which go to etcd.
template <typename Row>
std::string encode(const Row& row);

// Nothing if the bytes are damaged.
template <typename Row>
std::optional<Row> decode(std::string_view bytes);

}  // namespace tether::store
