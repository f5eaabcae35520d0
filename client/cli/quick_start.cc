// Puts off two things that gRPC 1.51 and its Protobuf do at each start of the command, and that few
// commands need. Together they are a sixth of `tether run -- true`. Only a static `tether` has
// this.

#include <grpc/event_engine/event_engine.h>

#include <memory>

namespace tether::cli {
namespace {

namespace engine = grpc_event_engine::experimental;

// gRPC's own engine starts a thread for each CPU, and calls on a Unix socket never use it.
class LazyEngine : public engine::EventEngine {
 public:
  absl::StatusOr<std::unique_ptr<Listener>> CreateListener(
      Listener::AcceptCallback on_accept, absl::AnyInvocable<void(absl::Status)> on_shutdown,
      const engine::EndpointConfig& config,
      std::unique_ptr<engine::MemoryAllocatorFactory> allocators) override {
    return real().CreateListener(std::move(on_accept), std::move(on_shutdown), config,
                                 std::move(allocators));
  }
  ConnectionHandle Connect(OnConnectCallback on_connect, const ResolvedAddress& address,
                           const engine::EndpointConfig& config, engine::MemoryAllocator allocator,
                           Duration timeout) override {
    return real().Connect(std::move(on_connect), address, config, std::move(allocator), timeout);
  }
  bool CancelConnect(ConnectionHandle handle) override { return real().CancelConnect(handle); }
  bool IsWorkerThread() override { return real().IsWorkerThread(); }
  std::unique_ptr<DNSResolver> GetDNSResolver(
      const DNSResolver::ResolverOptions& options) override {
    return real().GetDNSResolver(options);
  }
  void Run(Closure* closure) override { real().Run(closure); }
  void Run(absl::AnyInvocable<void()> closure) override { real().Run(std::move(closure)); }
  TaskHandle RunAfter(Duration when, Closure* closure) override {
    return real().RunAfter(when, closure);
  }
  TaskHandle RunAfter(Duration when, absl::AnyInvocable<void()> closure) override {
    return real().RunAfter(when, std::move(closure));
  }
  bool Cancel(TaskHandle handle) override { return real().Cancel(handle); }

 private:
  // It is never destroyed, since the command ends with _exit.
  static EventEngine& real() {
    static EventEngine* const made = [] {
      engine::EventEngineFactoryReset();
      return engine::CreateEventEngine().release();
    }();
    return *made;
  }
};

[[gnu::constructor]] void use_lazy_engine() {
  engine::SetEventEngineFactory([] { return std::make_unique<LazyEngine>(); });
}

}  // namespace

// The linker calls this in place of the constructor that would parse the description of a .proto
// file. Protobuf does that by itself when the description is first asked for.
void skip_description() asm(
    "__wrap__ZN6google8protobuf8internal20AddDescriptorsRunnerC1EPKNS1_15DescriptorTableE");
void skip_description() {}

}  // namespace tether::cli
