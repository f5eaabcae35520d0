// From what clients send to the core's types. The core checks the values.
#pragma once

#include "daemon/core/model/spec.h"
#include "tether/v1/spec.pb.h"

namespace tether::server {

core::Duration from_proto(const google::protobuf::Duration& duration);
core::WallTime from_proto(const google::protobuf::Timestamp& time);
core::Surroundings from_proto(const v1::Surroundings& message);
core::ResourceSpec from_proto(const v1::ResourceSpec& spec);
core::TaskSpec from_proto(const v1::TaskSpec& spec);
core::GroupSpec from_proto(const v1::GroupSpec& spec);  // Without its tasks.

// The value of a message field, if it is set.
template <typename Message>
auto from_proto_if(bool is_set, const Message& message) {
  return is_set ? std::optional{from_proto(message)} : std::nullopt;
}

}  // namespace tether::server
