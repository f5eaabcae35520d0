#include "common/os/unused_memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memory>

namespace tether::os {
namespace {

// More than a keeper's calls ever use.
constexpr std::size_t kDeepestStack = 64 << 10;
// Enough for the calls that release_heap_and_stack() itself makes.
constexpr std::size_t kStackInUse = 512;

}  // namespace

void release_pages(std::span<char> bytes) {
  const auto page = static_cast<std::size_t>(::getpagesize());
  void* first = bytes.data();
  std::size_t size = bytes.size();
  if (std::align(page, page, first, size) != nullptr) {
    ::madvise(first, size / page * page, MADV_DONTNEED);
  }
}

[[gnu::noinline]] void release_heap_and_stack() {
  ::malloc_trim(0);
  char* const in_use = static_cast<char*>(__builtin_frame_address(0)) - kStackInUse;
  release_pages({in_use - kDeepestStack, in_use});
}

}  // namespace tether::os
