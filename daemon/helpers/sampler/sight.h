// Where a thread is, going by its frames, as the core wants to know it. Pure.
#pragma once

#include <functional>

#include "daemon/core/stuck/sample.h"
#include "daemon/helpers/sampler/loops.h"
#include "daemon/helpers/stacks/model.h"

namespace tether::sampler {

// The source file of a frame. Null if it cannot be read.
using FindSource = std::function<const Source*(const stacks::Frame& frame, bool is_python)>;

// `waits_on` is what its socket or pipe leads to, if it waits on one.
core::Doing doing_of(const stacks::Thread& thread, core::Doing waits_on);

bool is_in_library(const stacks::Thread& thread);

// The native frame that has called the collective, or else the innermost that is not the C
// library's. It stays as it is for as long as that call has not returned.
std::size_t calling_frame(const stacks::Thread& thread);

// With no summary. `state` is a hash of the calling frame's variables, and stands in for the source
// where there is none.
core::Sight sight_of(const stacks::Thread& thread, core::Doing doing, std::size_t state,
                     const FindSource& find_source);

}  // namespace tether::sampler
