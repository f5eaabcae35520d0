#pragma once

#include <string>

namespace tether::cli {

// What `tether doctor` has found out about one subject.
struct Finding {
  enum class State { ok, limited, broken };

  std::string subject;
  State state = State::ok;
  std::string detail;
  std::string advice{};  // How to get the rest. Empty if all is well.
};

inline const char* to_string(Finding::State state) {
  return state == Finding::State::ok        ? "ok"
         : state == Finding::State::limited ? "limited"
                                            : "broken";
}

}  // namespace tether::cli
