#pragma once

#include <map>
#include <string>
#include <vector>

#include "tether/client.h"

namespace tether::cli {

// The live and the latest groups, and the tasks of the live ones, as rows of a table.
class Overview {
 public:
  // Asks the daemon again. Throws Error.
  void refresh(const Client& client);

  const std::vector<GroupStatus>& groups() const { return groups_; }
  // GROUP or GROUP/TASK, for each row.
  const std::vector<std::string>& targets() const { return targets_; }
  // "2 running, 1 queued".
  std::string headline() const;
  // The heading, and then a line for each row.
  std::string table(std::optional<std::size_t> width) const;

 private:
  struct Reading {
    std::chrono::steady_clock::time_point at;
    double cpu_seconds = 0;
  };
  using Readings = std::map<std::pair<std::string, unsigned>, Reading>;  // By target and attempt.

  void add_rows(const GroupStatus& group, const Readings& earlier);

  std::vector<GroupStatus> groups_;
  std::vector<std::string> targets_;
  std::vector<std::vector<std::string>> cells_;
  Readings readings_;
};

}  // namespace tether::cli
