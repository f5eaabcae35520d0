#include "server/from_proto.h"

#include <algorithm>

namespace tether::server {
namespace {

template <typename Repeated>
auto to_vector(const Repeated& field) {
  return std::vector(field.begin(), field.end());
}

core::Surroundings surroundings_from(const v1::Surroundings& message) {
  core::Surroundings surroundings{.environment = to_vector(message.environment()),
                                  .cpu_affinity = to_vector(message.cpu_affinity())};
  if (!message.cwd().empty()) surroundings.cwd = message.cwd();
  if (message.has_umask()) surroundings.umask = message.umask();
  if (message.has_nice()) surroundings.nice = message.nice();
  for (const v1::ResourceLimit& limit : message.limits()) {
    surroundings.limits.push_back({limit.resource(), limit.soft(), limit.hard()});
  }
  return surroundings;
}

}  // namespace

core::Duration from_proto(const google::protobuf::Duration& duration) {
  // Far enough out to be refused, and near enough not to overflow.
  constexpr std::int64_t kBound = 1'000'000'000;
  if (duration.nanos() < 0) return core::Duration{duration.nanos()};
  return std::chrono::seconds{std::clamp(duration.seconds(), -kBound, kBound)} +
         core::Duration{duration.nanos()};
}

core::TaskSpec from_proto(const v1::TaskSpec& spec) {
  core::TaskSpec task{.name = spec.name(),
                      .command = to_vector(spec.command()),
                      .replicas = spec.replicas(),
                      .env = to_vector(spec.env()),
                      .cwd = spec.cwd(),
                      .timeout = from_proto_if(spec.has_timeout(), spec.timeout()),
                      .open_stdin = spec.open_stdin()};
  if (spec.has_grace()) task.grace = from_proto(spec.grace());
  if (spec.stop_signal() != 0) task.stop_signal = spec.stop_signal();
  if (spec.has_terminal()) task.terminal = {spec.terminal().rows(), spec.terminal().columns()};
  if (spec.has_surroundings()) task.surroundings = surroundings_from(spec.surroundings());
  return task;
}

core::GroupSpec from_proto(const v1::GroupSpec& spec) {
  return {.name = spec.name(),
          .surroundings = surroundings_from(spec.surroundings()),
          .keep_going = spec.keep_going(),
          .timeout = from_proto_if(spec.has_timeout(), spec.timeout()),
          .max_parallel = spec.max_parallel(),
          .log_dir = spec.log_dir()};
}

}  // namespace tether::server
