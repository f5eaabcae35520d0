// The opening example of docs/library.md, with what it takes for granted. The queue has one batch,
// and then blocks until it is closed.
#include <tether/tether.h>

#include <atomic>
#include <filesystem>
#include <iostream>
#include <optional>
#include <thread>

namespace {

class Queue {
 public:
  std::optional<int> pop() {
    if (is_first_.exchange(false)) return 1;
    closed_.wait(false);
    return std::nullopt;
  }

  // The main thread wakes while this callback is still running.
  void close() {
    closed_ = true;
    closed_.notify_all();
    std::this_thread::sleep_for(std::chrono::milliseconds{200});
    std::cout << "closed" << std::endl;
  }

 private:
  std::atomic<bool> is_first_ = true;
  std::atomic<bool> closed_ = false;
};

void prefetch(Queue& /*queue*/, const std::stop_token& /*stop*/) {}
void save() { std::cout << "saved" << std::endl; }

void step(int /*batch*/) {
  std::filesystem::create_directory(std::string{"shards-"} + std::getenv("TETHER_TASK"));
  std::cout << "step" << std::endl;
}

}  // namespace

#include "library_example.inc"
