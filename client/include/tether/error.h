// How the library reports failure.
#pragma once

#include <stdexcept>
#include <string>

namespace tether {

enum class ErrorCode {
  invalid_argument,     // The request is malformed.
  not_found,            // There is no such group or task.
  already_exists,       // The name is in use.
  failed_precondition,  // The group is in the wrong state.
  resource_exhausted,   // A limit was passed, or the disk is full.
  permission_denied,    // The caller may not use this daemon.
  data_loss,            // The daemon's store is damaged.
  unavailable,          // No daemon could be reached or started.
  deadline_exceeded,    // The time allowed ran out.
  cancelled,            // The call's stop token was triggered.
  unimplemented,        // The daemon, or this library, is too old for the request.
  internal,             // Anything else.
  deadlock,             // To wait for the lock would never end.
  stopped,              // The member has been told to stop. The error is a tether::Stopped.
  cleanup_failed,       // A resource was released, and its clean-up failed.
};

// what() is one line for a person. A request that the daemon refused has changed nothing.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace tether
