#pragma once

#include <cstddef>
#include <functional>
#include <queue>
#include <vector>

namespace tether::common {

// The median of the values so far. To add one takes a time that grows with the log of their number.
template <typename T>
class RunningMedian {
 public:
  void add(T value) {
    lower_.push(value);
    upper_.push(lower_.top());
    lower_.pop();
    if (upper_.size() <= lower_.size() + 1) return;
    lower_.push(upper_.top());
    upper_.pop();
  }

  std::size_t count() const { return lower_.size() + upper_.size(); }
  // Of an even number of values, the higher of the two in the middle. There must be a value.
  T median() const { return upper_.top(); }

 private:
  std::priority_queue<T> lower_;
  std::priority_queue<T, std::vector<T>, std::greater<>> upper_;
};

}  // namespace tether::common
