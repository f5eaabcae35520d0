// Merges tasks whose stacks are equal, and picks the odd one out. Pure.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tether::core {

// How surely a task waits for another. The later, the less it is to blame.
enum class Waiting : std::uint8_t { stopped, no, channel, collective };

// Where a task is, going by its stacks.
struct Place {
  std::string summary;  // "load_batch (train.py:31)"
  Waiting waiting = Waiting::no;
  // False if frames that the others may have are missing, so that to differ from them means
  // nothing.
  bool is_known = false;
  // Equal for tasks whose leading processes have equal main threads. It leaves out what varies
  // among ranks that wait in the same call.
  std::string key;
  // The same over all threads of all processes, and how many those are. Empty if some are missing.
  std::string full_key;
  std::size_t threads = 0;
};

struct Sighting {
  std::string task;
  Place place;
};

struct Comparison {
  struct Crowd {
    std::vector<std::size_t> members;  // Places among the sightings.
    bool odd = false;
  };

  std::vector<Crowd> crowds;          // The odd ones first.
  std::string odd_task;               // If exactly one stands out, or there is only one.
  std::vector<std::string> evidence;  // At most five short sentences.
};

Comparison compare(const std::vector<Sighting>& sightings);

// One line, in which the keys are hashed.
std::string to_line(const Sighting& sighting);
std::optional<Sighting> sighting_in(const std::string& line);

}  // namespace tether::core
