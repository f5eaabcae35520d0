// Many nodes in one process. Each has the daemon's core and its own session with a real etcd, but
// no store and no processes. Once all have started their rank, the last one's fails. It prints the
// seconds until all had started, and from the failure until all had ended.

#include <sys/resource.h>

#include <cstdio>
#include <deque>
#include <string>

#include "daemon/cluster/session.h"
#include "daemon/core/core.h"

namespace tether::bench {
namespace {

using namespace std::chrono_literals;

constexpr core::GroupId kGroup{1};

class StandIn {
 public:
  StandIn(runtime::Loop& loop, runtime::Action on_started, runtime::Action on_ended)
      : loop_(loop),
        tick_(loop),
        on_started_(std::move(on_started)),
        on_ended_(std::move(on_ended)) {}

  void arrive(core::Rendezvous rendezvous) {
    step(core::Restored{.boot_id = "boot"});
    step(core::Recovered{});
    step(core::Submit{.spec = {.rendezvous = std::move(rendezvous)},
                      .tasks = {{.name = "rank", .command = {"work"}}}});
  }

  void fail() { end(rank_, {.code = 1}); }

  std::string cause() const { return describe(core_.find(kGroup)->run.attempt.cause.value()); }

 private:
  void step(core::Event event) {
    for (const core::Effect& effect : core_.step(std::move(event), runtime::now()).effects) {
      std::visit([this](const auto& what) { carry_out(what); }, effect);
    }
    core_.take_changes();
    tick_.cancel();
    if (const auto due = core_.next_deadline()) tick_.start(*due, [this] { step(core::Tick{}); });
  }

  void post(core::Event event) {
    loop_.post([this, event = std::move(event)] { step(event); });
  }

  void end(core::AttemptReport report, core::Exit exit) {
    exit.at = runtime::now().time;
    exit.wall = runtime::now().wall;
    report.exit = exit;
    report.gone = true;
    post(std::move(report));
  }

  void carry_out(const core::Launch& launch) {
    const core::AttemptReport report{
        .key = launch.key, .pid = 1, .started_at = runtime::now().time};
    if (launch.key.role != core::Role::task) return end(report, {.code = 0});
    post(rank_ = report);
    loop_.post(on_started_);
  }

  void carry_out(const core::Stop& stop) {
    rank_.stopped_at = runtime::now().time;
    end(rank_, {.signal = stop.signal});
  }

  void carry_out(const core::EtcdRequest& request) {
    using Request = core::EtcdRequest;
    if (const auto* open = std::get_if<Request::Open>(&request.what)) {
      session_.emplace(
          loop_, kGroup, *open, [this](core::EtcdNews news) { step(std::move(news)); }, [] {});
    } else if (const auto* listen = std::get_if<Request::Listen>(&request.what)) {
      session_->listen(listen->hearing);
    } else if (const auto* publish = std::get_if<Request::Publish>(&request.what)) {
      session_->publish(*publish);
    } else if (const auto* proposal = std::get_if<Request::Propose>(&request.what)) {
      session_->propose(*proposal);
    } else {
      loop_.post([this] { session_.reset(); });
    }
  }

  void carry_out(const core::AllocatePorts&) { post(core::PortsAllocated{kGroup, {20000}}); }
  void carry_out(const core::ConfirmPort& confirm) { post(core::PortStored{kGroup, confirm.port}); }
  void carry_out(const core::Ended&) { loop_.post(on_ended_); }
  void carry_out(const auto& /*effect*/) {}

  runtime::Loop& loop_;
  runtime::Timer tick_;
  const runtime::Action on_started_;
  const runtime::Action on_ended_;
  core::Core core_{{.scratch_root = "/scratch", .program_folder = "/bin"}};
  core::AttemptReport rank_;
  std::optional<cluster::Session> session_;
};

int run(const std::string& endpoint, const std::string& job, std::uint32_t count) {
  runtime::Loop loop;
  std::deque<StandIn> nodes;
  std::uint32_t started = 0;
  std::uint32_t ended = 0;
  core::Time since = runtime::now().time;
  const auto print_time = [&] {
    const core::Time began = std::exchange(since, runtime::now().time);
    std::printf("%f\n", std::chrono::duration<double>{since - began}.count());
  };
  const auto on_started = [&] {
    if (++started < count) return;
    print_time();
    nodes.back().fail();
  };
  const auto on_ended = [&] {
    if (++ended == count) loop.stop();
  };
  for (std::uint32_t rank = 0; rank < count; ++rank) {
    // All share one loop, so a node may have to wait long for its turn.
    nodes.emplace_back(loop, on_started, on_ended)
        .arrive({.endpoints = {endpoint},
                 .job = job,
                 .nodes = count,
                 .node_rank = rank,
                 .lease = 10min,
                 .host = "node" + std::to_string(rank),
                 .address = "127.0.0.1"});
  }
  loop.run();
  print_time();
  const std::string last = std::to_string(count - 1);
  const std::string expected = "rank." + last + " on node" + last + ": exited with code 1";
  for (const StandIn& node : nodes) {
    if (node.cause() == expected) continue;
    std::fprintf(stderr, "a node has the cause %s\n", node.cause().c_str());
    return 1;
  }
  return 0;
}

}  // namespace
}  // namespace tether::bench

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: stand_in_nodes HOST:PORT JOB NODES\n", stderr);
    return 2;
  }
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  return tether::bench::run(argv[1], argv[2], std::stoul(argv[3]));
}
