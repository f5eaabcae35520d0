// The core's structs as the blobs that the tables hold: MessagePack maps, with the keys of keys.h.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tether::store {

// For GroupSpec, TaskSpec, GroupRun, Task, AddedItems, Resource, Member, QueueSettings and
// Counters; for Node, Announcement and Verdict, which go to etcd; and for the Standstill that
// tether-sampler sends.
template <typename Row>
std::string encode(const Row& row);

// Nothing if the bytes are damaged.
template <typename Row>
std::optional<Row> decode(std::string_view bytes);

}  // namespace tether::store
