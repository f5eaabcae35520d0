#include "client/cli/commands/sharing/known_queue.h"

#include <fmt/format.h>

#include "common/text.h"
#include "tether/error.h"

namespace tether::cli {

QueueStatus known_queue(const Client& client, const std::string& name) {
  std::vector<std::string> names;
  for (const QueueStatus& queue : client.queues()) {
    if (queue.name == name) return queue;
    names.push_back(queue.name);
  }
  throw Error(ErrorCode::not_found, fmt::format("there is no queue {}{}", common::in_quotes(name),
                                                common::did_you_mean(name, names)));
}

}  // namespace tether::cli
