// A keeper needs most of its memory only to start its task, or while the task writes fast. There
// may be thousands of keepers, so each hands back to the kernel what it is done with.
#pragma once

#include <span>

namespace tether::os {

// The whole pages among these bytes read as zeros afterwards.
void release_pages(std::span<char> bytes);

// The free pages of the heap, and the stack below the caller.
void release_heap_and_stack();

}  // namespace tether::os
