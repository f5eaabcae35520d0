// Repeats one operation of the library, or of a peer, and prints the seconds that each took.
#include <grpcpp/create_channel.h>
#include <sys/timerfd.h>

#include <deque>
#include <iostream>
#include <string_view>
#include <thread>

#include "common/fd.h"
#include "server/transport/health.grpc.pb.h"
#include "tether/tether.h"

namespace {

using namespace std::chrono_literals;

constexpr int kCalls = 1000;
constexpr std::size_t kMostLive = 500;
constexpr int kGuards = 2'000'000;

template <typename Operation>
double seconds_each(int count, Operation operation) {
  for (int warming = 0; warming < count / 10; ++warming) operation();
  const auto start = std::chrono::steady_clock::now();
  for (int done = 0; done < count; ++done) operation();
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count() / count;
}

double lock_and_unlock() {
  const tether::Member member = tether::Member::without_group({});
  return seconds_each(kCalls, [&] { member.lock("model/layer3").release(); });
}

// The daemon's health check, which touches none of its state, over a plain channel.
double round_trip() {
  namespace health = grpc::health::v1;
  const auto stub = health::Health::NewStub(grpc::CreateChannel(
      tether::Client{}.start_daemon().address, grpc::InsecureChannelCredentials()));
  return seconds_each(kCalls, [&] {
    grpc::ClientContext context;
    health::HealthCheckResponse response;
    const grpc::Status status = stub->Check(&context, {}, &response);
    if (!status.ok()) throw std::runtime_error(status.error_message());
  });
}

double arm_and_disarm() {
  const tether::Member member = tether::Member::open({}, tether::GroupSpec{});
  return seconds_each(kGuards, [&] { const tether::StallGuard guard{member, "step", 30s}; });
}

double set_and_clear_timer() {
  const tether::common::Fd timer{::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
  return seconds_each(kGuards / 20, [&] {
    for (const itimerspec& setting : {itimerspec{.it_value = {.tv_sec = 30}}, itimerspec{}}) {
      if (::timerfd_settime(timer.get(), 0, &setting, nullptr) != 0) {
        tether::common::throw_errno("cannot set a timer");
      }
    }
  });
}

// Each client has a connection of its own, and waits for each answer.
double submit(int clients, int groups) {
  tether::Client{}.start_daemon();
  const tether::GroupSpec spec{.tasks = {{.command = {"true"}}},
                               .surroundings = tether::Surroundings::current()};
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::jthread> threads(clients);
  for (std::jthread& thread : threads) {
    thread = std::jthread{[&] {
      const tether::Client client;
      std::deque<tether::Group> live;
      for (int done = 0; done < groups / clients; ++done) {
        live.push_back(client.submit(spec));
        if (live.size() < kMostLive) continue;
        live.back().wait();
        live.clear();
      }
      if (!live.empty()) live.back().wait();
    }};
  }
  threads.clear();
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count() / groups;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 4 && std::string_view{argv[1]} == "submit") {
    std::cout << submit(std::stoi(argv[2]), std::stoi(argv[3])) << '\n';
    return 0;
  }
  const std::pair<std::string_view, double (*)()> operations[] = {{"lock", lock_and_unlock},
                                                                  {"round-trip", round_trip},
                                                                  {"guard", arm_and_disarm},
                                                                  {"timerfd", set_and_clear_timer}};
  for (const auto& [name, measure] : operations) {
    if (argc != 2 || name != argv[1]) continue;
    std::cout << measure() << '\n';
    return 0;
  }
  std::cerr << "usage: library_bench lock|round-trip|guard|timerfd|submit CLIENTS GROUPS\n";
  return 2;
}
