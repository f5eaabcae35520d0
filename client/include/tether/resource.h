// A handle to something that is cleaned up when its group stops. Member makes them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "tether/source_location.h"

namespace tether {

namespace detail {
class Membership;
}

// It may outlive its Member. One that is default-constructed or moved from counts as released.
class Resource {
 public:
  Resource() noexcept;
  Resource(Resource&& other) noexcept;
  Resource& operator=(Resource&& other) noexcept;
  ~Resource();  // Calls release(). A failure then shows only in the group's status.

  std::uint64_t id() const;  // Never reused.
  const std::string& name() const;
  // Whether release() or keep() has been called.
  bool released() const;
  // Throws ErrorCode::failed_precondition if so, and names the file and line of that call.
  void throw_if_released() const;

  // Runs a clean-up now, and throws if it fails. Fine to call twice.
  //
  // A callback is withdrawn instead or, if the stop has claimed it, awaited; so afterwards it is
  // not running and never will. From inside a callback, nothing is awaited.
  void release(SourceLocation where = SourceLocation::current());

  // Withdraws the clean-up, so that what it would have removed stays. Throws after release().
  void keep(SourceLocation where = SourceLocation::current());

 private:
  friend class Member;
  class State;

  explicit Resource(std::unique_ptr<State> state);
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace tether
