// Tells from the source whether a loop works or waits. A thread that spins uses the CPU just as one
// that computes does, and one that polls sleeps just as one that works at a slow pace does, so
// nothing else can. It goes by indentation, and knows Python and C. Pure.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "daemon/core/stuck/sample.h"

namespace tether::sampler {

struct FoundLoop {
  core::Loop kind = core::Loop::none;
  std::size_t line = 0;     // Of its head, from 1.
  bool is_endless = false;  // It has no condition and no way out, but its calls may do work.
};

class Source {
 public:
  Source(const std::string& text, bool is_python);

  // The innermost loop around the line, unless its function has an endless one around that.
  FoundLoop loop_around(std::size_t line) const;

 private:
  FoundLoop classify(std::size_t head) const;

  bool is_python_;
  std::vector<std::string> lines_;  // Without comments and the text of strings.
};

}  // namespace tether::sampler
