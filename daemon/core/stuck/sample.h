// What tether-sampler sees of one rank at one moment. Amounts are those since its last sample.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "daemon/core/model/types.h"

namespace tether::core {

// The kernel's counters for one thread.
struct Effort {
  Duration running{};
  Duration queued{};        // It could have run, but had no CPU.
  std::uint64_t wakes = 0;  // How often it has gone to sleep.
  std::uint64_t faults = 0;
  std::uint64_t read = 0;  // Bytes of files and pipes, as is `written`.
  std::uint64_t written = 0;
  std::uint64_t writes = 0;
};

// What a thread is doing, or waits for.
enum class Doing : std::uint8_t {
  running,
  stopped,
  collective,  // Or a wait for a GPU. It may spin there.
  peer,        // A socket or a pipe that leads to another rank.
  clients,     // A socket that listens.
  outside,     // Any other socket.
  person,      // A debugger's prompt, or the task's own input or output.
  sleep,
  helper,  // A lock, or anything else that another thread or a child of the rank could end.
  disk,    // It cannot be interrupted, which is nearly always for a disk.
  other,
};

// What the source says of the loop that a thread is in.
enum class Loop : std::uint8_t {
  unknown,  // The source cannot be read.
  none,
  works,  // Each round does a part of some work, even if it also sleeps.
  polls,  // If it sleeps between its rounds, it waits for something. If not, it computes.
  spins,  // It can only be waiting.
};

// Where one thread is.
struct Sight {
  Doing doing = Doing::other;
  bool in_library = false;  // It runs code that is neither the user's nor the language's own.
  Loop loop = Loop::unknown;
  // Equal for equal stacks, and throughout one loop. 0 if its frames are not all known yet.
  std::uint64_t place = 0;
  std::string summary;  // "read_shard (data.py:88)"
};

// What has moved beneath the leading thread.
struct Movement {
  std::uint64_t file_data = 0;  // Read from open files, or written to those that hold no text.
  std::uint64_t file_text = 0;  // Lines written to open files that are not logs.
  std::uint64_t socket_bytes = 0;
  std::uint64_t received_unasked = 0;  // On sockets on which nothing was sent.
  // On the sockets that the leading thread waits for. Nothing if they have no counters.
  std::optional<std::uint64_t> awaited_bytes;
  std::uint64_t written_by_others = 0;  // Its other threads and its children.
  std::uint64_t writes_by_others = 0;
  std::uint64_t new_memory = 0;  // Above the most that it has had.
  std::uint64_t disk_bytes = 0;  // To and from any disk of the machine.
  Duration brief_children{};     // The CPU time of those that were not there for both samples.
  // It was in a collective both times, but its stack shows other calls since.
  bool has_left_collective = false;
};

struct Sample {
  struct Helper {
    Effort effort;
    Sight sight;
  };

  Duration span{};      // 0 for a rank's first sample.
  double crowding = 0;  // Threads that can run, for each CPU of the machine.
  Effort leader;
  Movement movement;
  std::optional<Sight> sight;    // Of the leader. Left out if the counters prove progress.
  std::optional<Helper> helper;  // The busiest of its other threads and children, if any is busy.
};

}  // namespace tether::core
