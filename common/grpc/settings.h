#pragma once

#include <grpc/grpc.h>

namespace tether::common {

// Calls `set` with each channel argument that makes a short-lived connection cheaper, at either
// end.
template <typename Set>
void tune_grpc(Set set) {
  // A fixed window, in place of the pings with which gRPC would measure the network.
  set(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  set(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 << 20);
  set(GRPC_ARG_ENABLE_CHANNELZ, 0);
}

}  // namespace tether::common
