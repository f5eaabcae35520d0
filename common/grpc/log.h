// Only for programs that link gRPC.
#pragma once

#include <grpc/support/log.h>
#if __has_include(<grpcpp/version_info.h>)
#include <grpcpp/version_info.h>
#endif

// From 1.65 on, gRPC logs through Abseil.
#if GRPC_CPP_VERSION_MAJOR * 1000 + GRPC_CPP_VERSION_MINOR >= 1065
#define TETHER_GRPC_LOGS_WITH_ABSEIL
#include <absl/log/globals.h>
#endif

namespace tether::common {

// Keeps gRPC from writing to stderr.
inline void silence_grpc() {
#ifdef TETHER_GRPC_LOGS_WITH_ABSEIL
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kInfinity);
#else
  gpr_set_log_function([](gpr_log_func_args*) {});
#endif
}

}  // namespace tether::common
