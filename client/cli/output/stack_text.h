// Stacks, for people.
#pragma once

#include <string>

#include "tether/stacks.h"

namespace tether::cli {

// "augment (data.py:40)". Of an installed package or a library, the path has only the part that
// names it.
std::string frame_text(const Frame& frame);

// Every process and thread. Unless `all_frames`, a thread that has Python frames shows only the
// innermost of its native ones.
std::string stacks_in_full(const Stacks& stacks, bool all_frames);

// A dozen indented lines: where the tasks are, and the first group's innermost frames.
std::string stacks_in_brief(const Stacks& stacks);

}  // namespace tether::cli
