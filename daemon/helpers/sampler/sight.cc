#include "daemon/helpers/sampler/sight.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "daemon/helpers/stacks/place.h"

namespace tether::sampler {
namespace {

using core::Doing;
using core::Loop;
using stacks::Blocked;
using stacks::Frame;

std::string_view file_name(const Frame& frame) {
  return std::string_view{frame.file}.substr(frame.file.rfind('/') + 1);
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

// These libraries spin while they wait, and often have no symbols.
bool communicates(const Frame& frame) {
  return stacks::is_native_collective(frame) ||
         starts_with_any(
             file_name(frame),
             {"libnccl", "librccl", "libcuda.so", "libamdhip", "libhsa-runtime", "libmpi",
              "libopen-pal", "libucp", "libuct", "libucs", "libfabric", "libibverbs", "libgloo"});
}

bool is_in_debugger(const Frame& frame) {
  return (frame.function == "interaction" && frame.file.ends_with("pdb.py")) ||
         frame.function == "do_wait_suspend" || frame.function == "wait_for_client" ||
         (frame.function == "interact" && frame.file.ends_with("/code.py"));
}

bool is_interpreters(const Frame& frame) {
  return starts_with_any(file_name(frame), {"python", "libpython"}) ||
         frame.file.find("/lib-dynload/") != std::string::npos ||
         starts_with_any(frame.function, {"_Py", "Py"});
}

// It is part of the expression that has made it, so it is no call of the user's.
bool is_inline_function(const Frame& frame) {
  return frame.function.starts_with('<') && frame.function != "<module>";
}

std::uint64_t place_from(std::span<const Frame> frames) {
  std::string text;
  for (const Frame& frame : frames) {
    text += fmt::format("{} {}:{}\n", frame.function, file_name(frame), frame.line);
  }
  return std::hash<std::string>{}(text) | 1;
}

// Sets `loop`, and `place` if the thread goes round and round in one that may be waiting.
void add_loop(std::span<const Frame> frames, bool is_python, const FindSource& find_source,
              core::Sight& sight) {
  bool is_in_call = false;
  for (std::size_t i = 0; i < frames.size(); ++i) {
    const bool is_own =
        is_python ? stacks::is_own_python(frames[i]) : stacks::is_own_native(frames[i]);
    const Source* source = is_own || is_python ? find_source(frames[i], is_python) : nullptr;
    if (source == nullptr && is_own) return;
    const FoundLoop found = source != nullptr ? source->loop_around(frames[i].line) : FoundLoop{};
    if (source != nullptr) sight.loop = found.kind;
    if (found.line == 0 || is_inline_function(frames[i])) {
      is_in_call = is_in_call || (source != nullptr && !is_inline_function(frames[i]));
      continue;
    }
    // A library's loop may be driven by anything, so its source never proves that it only waits.
    if (!is_own && sight.loop == Loop::spins) sight.loop = Loop::polls;
    if (is_own && found.is_endless && !is_in_call) sight.loop = Loop::spins;
    if (sight.loop == Loop::works) return;
    std::vector<Frame> outer{frames.begin() + static_cast<std::ptrdiff_t>(i), frames.end()};
    outer[0].line = found.line;
    sight.place = place_from(outer);
    return;
  }
}

}  // namespace

Doing doing_of(const stacks::Thread& thread, Doing waits_on) {
  if (thread.state == 'T') return Doing::stopped;
  if (thread.state == 't' || std::ranges::any_of(thread.python, is_in_debugger))
    return Doing::person;
  if (stacks::is_in_collective(thread) || std::ranges::any_of(thread.native, communicates))
    return Doing::collective;
  if (thread.state == 'R') return Doing::running;
  if (thread.state == 'D') return Doing::disk;
  if (stacks::waits_for_worker(thread)) return Doing::helper;
  switch (thread.blocked) {
    case Blocked::pipe:
    case Blocked::socket:
      return waits_on;
    case Blocked::sleep:
      return Doing::sleep;
    case Blocked::child:
    case Blocked::lock:
      return Doing::helper;
    case Blocked::other:
      break;
  }
  return waits_on == Doing::person ? waits_on : Doing::other;
}

bool is_in_library(const stacks::Thread& thread) {
  for (const Frame& frame : thread.native) {
    if (stacks::is_c_library(frame)) continue;
    return !is_interpreters(frame) && file_name(frame).find(".so") != std::string_view::npos;
  }
  return false;
}

std::size_t calling_frame(const stacks::Thread& thread) {
  const std::vector<Frame>& frames = thread.native;
  const auto outermost = std::find_if(frames.rbegin(), frames.rend(), communicates);
  if (outermost != frames.rend()) return frames.rend() - outermost;
  return std::ranges::find_if_not(frames, stacks::is_c_library) - frames.begin();
}

core::Sight sight_of(const stacks::Thread& thread, Doing doing, std::size_t state,
                     const FindSource& find_source) {
  core::Sight sight{.doing = doing, .in_library = is_in_library(thread)};
  const bool is_python = !thread.python.empty();
  const std::size_t caller = std::min(calling_frame(thread), thread.native.size());
  const std::span<const Frame> frames =
      is_python ? std::span{thread.python} : std::span{thread.native}.subspan(caller);
  sight.place = place_from(frames);
  if (doing != Doing::running && doing != Doing::sleep) {
    // A thread that is busy blocks now and then too, as for Python's lock.
    core::Sight around = sight;
    add_loop(frames, is_python, find_source, around);
    const bool waits_for_ranks = doing == Doing::collective || doing == Doing::peer;
    if (around.loop == Loop::spins && !waits_for_ranks) return around;
    sight.loop = around.loop;
    return sight;
  }
  add_loop(frames, is_python, find_source, sight);
  if (sight.loop == Loop::unknown && !is_python) sight.place = state | 1;
  return sight;
}

}  // namespace tether::sampler
