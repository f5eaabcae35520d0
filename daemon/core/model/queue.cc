#include "daemon/core/model/queue.h"

#include "common/text.h"

namespace tether::core {
namespace {

std::string guess_queue(const std::map<std::string, Queue>& queues, const std::string& name) {
  std::vector<std::string> names;
  names.reserve(queues.size());
  for (const auto& [known, queue] : queues) names.push_back(known);
  return common::did_you_mean(name, names);
}

}  // namespace

const Queue& find_queue(const std::map<std::string, Queue>& queues, const std::string& name) {
  if (const auto found = queues.find(name); found != queues.end()) return found->second;
  throw Refusal{Refusal::Code::not_found,
                "there is no queue " + common::in_quotes(name) + guess_queue(queues, name)};
}

std::string new_queue_warning(const std::map<std::string, Queue>& queues, const std::string& name) {
  if (name.empty() || queues.contains(name)) return "";
  return "created the queue " + common::in_quotes(name) + ", with one slot" +
         guess_queue(queues, name);
}

}  // namespace tether::core
