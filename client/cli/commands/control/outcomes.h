// Waits for several groups at once, for `tether wait`.
//
// The daemon forgets an ended group when someone removes it or the history is full, but it does
// answer the calls that were already waiting. So each group gets its call as early as possible, on
// a thread of its own, and the answer is kept here until its turn comes.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "tether/client.h"

namespace tether::cli {

struct Outcome {
  GroupStatus group;
  std::vector<TaskStatus> failed_items;
};

// Any thread may call it. Its own threads share in its ownership, and end with the process.
class Outcomes : public std::enable_shared_from_this<Outcomes> {
 public:
  // It is well below the 2,000 calls that a shared daemon grants each user by default.
  static constexpr std::size_t kMostOpenCalls = 256;

  struct Awaited {
    GroupStatus before;
    std::future<Outcome> outcome;
  };

  // Unless `with_tasks`, an outcome's group is only a summary.
  Outcomes(Client client, bool with_tasks) : client_(std::move(client)), with_tasks_(with_tasks) {}

  // Begins to wait for the group that `summary` describes.
  void add(const GroupStatus& summary);
  // Says that no more will be added. With an `error`, next() throws it after the last group.
  void close(std::exception_ptr error = nullptr);

  // The groups in the order in which they were added, and nothing once it is closed and empty.
  std::optional<Awaited> next();

  // Whether all the groups so far have ended. Waits for that at most `patience`.
  bool all_ended(std::chrono::milliseconds patience);

  struct Tally {
    std::vector<GroupId> live;
    unsigned succeeded = 0;
    unsigned others = 0;  // Those that have ended in any other way.
  };
  // Of all the groups so far, whether or not next() has given them.
  Tally tally();

 private:
  Outcome outcome_of(GroupStatus ended) const;
  Outcome outcome_of_ended(const GroupStatus& summary) const;
  void note_end(const GroupStatus& ended);
  void make_calls();

  const Client client_;
  const bool with_tasks_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Awaited> awaited_;
  std::deque<std::packaged_task<Outcome()>> calls_;  // Those that have no thread yet.
  std::size_t threads_ = 0;
  std::set<GroupId> live_;
  unsigned succeeded_ = 0;
  unsigned others_ = 0;
  bool closed_ = false;
  std::exception_ptr error_;
};

}  // namespace tether::cli
