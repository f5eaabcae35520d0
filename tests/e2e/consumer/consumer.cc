// Uses every part of the installed library. With no argument it submits itself as a task.
#include <tether/tether.h>

#include <atomic>
#include <iostream>

using namespace std::chrono_literals;

namespace {

struct Queue {
  std::atomic<bool> closed = false;
  void close() { closed = true; }
};

void work() {
  Queue queue;
  tether::Member member = tether::Member::join();
  tether::Resource feed = member.add_resource("feed", [&](const tether::Cause&) { queue.close(); });
  tether::Resource scratch = member.add_path("shards");
  member.spawn("prefetch", [&](const std::stop_token& /*stop*/) {});
  try {
    while (!member.stop_token().stop_requested()) {
      tether::StallGuard guard{member, "step", 30s};
      tether::Lock lock = member.lock("model/layer3", tether::LockMode::write);
      member.beat();
      if (lock.fence() > 0) member.group().interrupt("enough");
    }
    member.throw_if_stopped();
  } catch (const tether::Stopped& stopped) {
    feed.release();
    scratch.release();
    if (queue.closed && scratch.released()) std::cout << stopped.cause().message << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1) {
    work();
    return 0;
  }
  tether::Client client;
  tether::Group group =
      client.submit({.name = "train", .tasks = {{.name = "worker", .command = {argv[0], "work"}}}});
  tether::GroupStatus status = group.wait();
  std::cout << to_string(status.state) << '\n';
}
