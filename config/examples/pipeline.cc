// A pipeline that stops in good order: one thread fills a blocking queue, and the main thread adds
// up what comes out of it, in shared memory where other processes can watch.
//
//   c++ -std=c++20 pipeline.cc -o pipeline $(pkg-config --cflags --libs tether)
//   tether run -- ./pipeline 1000    # adds the numbers up to 1000
//   tether run -- ./pipeline         # runs dry after 100, and blocks until the group stops
//
// No signal could wake the threads from the queue, and no handler could remove the shared memory
// after a SIGKILL. Two resources do.
#include <fcntl.h>
#include <sys/mman.h>
#include <tether/tether.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <iostream>
#include <mutex>
#include <system_error>

namespace {

class Queue {
 public:
  // False once the queue is closed.
  bool push(long item) {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [this] { return closed_ || items_.size() < kCapacity; });
    if (closed_) return false;
    items_.push_back(item);
    changed_.notify_all();
    return true;
  }

  // Empty once the queue is closed and drained.
  std::optional<long> pop() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [this] { return closed_ || !items_.empty(); });
    if (items_.empty()) return std::nullopt;
    const long item = items_.front();
    items_.pop_front();
    changed_.notify_all();
    return item;
  }

  void close() {
    const std::lock_guard lock{mutex_};
    closed_ = true;
    changed_.notify_all();
  }

 private:
  static constexpr std::size_t kCapacity = 8;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<long> items_;
  bool closed_ = false;
};

long& map_total(const std::string& name) {
  const int fd = ::shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
  void* memory = fd >= 0 && ::ftruncate(fd, sizeof(long)) == 0
                     ? ::mmap(nullptr, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                     : MAP_FAILED;
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), name);
  ::close(fd);
  return *static_cast<long*>(memory);
}

void add_up(const tether::Member& member, Queue& queue, std::optional<long> last) {
  // Registered before it is made, so that there is no moment at which it could be left behind.
  const std::string name = "/tether-pipeline-" + std::to_string(::getpid());
  const tether::Resource memory = member.add_shm(name);
  long& total = map_total(name);
  std::cout << "the total is in " << name << std::endl;

  const tether::Resource feed =
      member.add_resource("feed " + member.task(), [&](const tether::Cause&) { queue.close(); });
  member.spawn("source", [&queue, last](const std::stop_token&) {
    for (long item = 1; item <= last.value_or(100); ++item) {
      if (!queue.push(item)) return;
    }
    if (last) queue.close();
  });

  while (const std::optional<long> item = queue.pop()) {
    total += *item;
    member.beat();
  }
  std::cout << "total " << total << std::endl;
  member.throw_if_stopped();
}

}  // namespace

int main(int argc, char** argv) {
  Queue queue;  // It outlives the member, and so the member's threads.
  std::optional<tether::Member> member;
  try {
    member = tether::Member::join();
    add_up(*member, queue, argc > 1 ? std::optional{std::stol(argv[1])} : std::nullopt);
    return 0;
  } catch (const std::exception& error) {
    // Said while still a member: the stop signal comes once it has left.
    std::cerr << "pipeline: " << error.what() << '\n';
    return 1;
  }
}
