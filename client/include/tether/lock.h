// Read/write locks between processes. Member::lock takes them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tether/source_location.h"
#include "tether/status.h"

namespace tether {

enum class LockMode { read, write };

std::string_view to_string(LockMode mode);

// Any thread may release it, and it may outlive its Member, whose leaving frees it. One that is
// default-constructed or moved from counts as released.
class Lock {
 public:
  Lock() noexcept;
  Lock(Lock&& other) noexcept;
  Lock& operator=(Lock&& other) noexcept;
  ~Lock();  // Calls release().

  // Greater than that of every earlier grant, across restarts of the daemon and of the machine.
  // Throws once the lock is not held, and names the file and line that released it.
  std::uint64_t fence() const;
  // True after release(), once the member has left or is lost, and in a forked child.
  bool released() const;

  // If no daemon runs, this returns at once, and the next one is told. Fine to call twice.
  void release(SourceLocation where = SourceLocation::current());

 private:
  friend class Member;
  struct State;

  explicit Lock(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// A lock that is held or waited for.
struct LockStatus {
  std::string name{};
  LockMode mode = LockMode::write;
  std::optional<std::uint64_t> fence{};  // Empty while it is waited for.
  MemberStatus member{};
  std::optional<GroupId> group{};  // The member's.
  Time since{};                    // When it was granted or, if it has not been, asked for.
};

}  // namespace tether
