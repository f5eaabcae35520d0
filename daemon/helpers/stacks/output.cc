#include "daemon/helpers/stacks/output.h"

#include <nlohmann/json.hpp>

#include "common/text.h"

namespace tether::stacks {
namespace {

using common::to_utf8;
using nlohmann::json;

// Counts the bytes of JSON that may still be added before kLargestOutput is reached.
class SizeBudget {
 public:
  // Appends `item` to `list` if it fits.
  bool add(json item, json& list) {
    const std::size_t size = is_full_ ? 0 : item.dump().size() + 1;
    is_full_ |= size > left_;
    if (is_full_) return false;
    left_ -= size;
    list.push_back(std::move(item));
    return true;
  }

  bool is_full() const { return is_full_; }

 private:
  std::size_t left_ = kLargestOutput - (64 << 10);  // The rest is for the notes.
  bool is_full_ = false;
};

json frames_json(const std::vector<Frame>& frames) {
  json list = json::array();
  for (const Frame& frame : frames) {
    list.push_back({{"function", to_utf8(frame.function)},
                    {"file", to_utf8(frame.file)},
                    {"line", frame.line}});
  }
  return list;
}

bool are_equal(const Thread& a, const Thread& b) {
  return a.state == b.state && a.wait_channel == b.wait_channel && a.native == b.native &&
         a.python == b.python;
}

void add_threads(const Process& process, SizeBudget& budget, json& list) {
  std::vector<bool> is_merged(process.threads.size());
  for (std::size_t i = 0; i < process.threads.size() && !budget.is_full(); ++i) {
    if (is_merged[i]) continue;
    const Thread& thread = process.threads[i];
    json ids = json::array();
    for (std::size_t j = i; j < process.threads.size(); ++j) {
      if (!are_equal(thread, process.threads[j])) continue;
      is_merged[j] = true;
      if (process.threads[j].id != 0) ids.push_back(process.threads[j].id);
    }
    budget.add({{"ids", std::move(ids)},
                {"name", to_utf8(thread.name)},
                {"state", to_utf8({&thread.state, 1})},
                {"waitChannel", to_utf8(thread.wait_channel)},
                {"nativeFrames", frames_json(thread.native)},
                {"pythonFrames", frames_json(thread.python)}},
               list);
  }
}

}  // namespace

std::string to_json(const std::vector<StackGroup>& groups, std::vector<std::string> notes) {
  SizeBudget budget;
  json list = json::array();
  for (const StackGroup& group : groups) {
    json names = json::array();
    for (const Task* task : group.tasks) names.push_back(to_utf8(task->name));
    budget.add({{"tasks", std::move(names)},
                {"summary", to_utf8(group.summary)},
                {"odd", group.odd},
                {"processes", json::array()}},
               list);
  }
  for (std::size_t i = 0; i < list.size(); ++i) {
    json& processes = list[i]["processes"];
    for (const Process& process : groups[i].tasks[0]->processes) {
      if (!budget.add({{"pid", process.id.pid},
                       {"command", to_utf8(process.command)},
                       {"note", to_utf8(process.note)},
                       {"threads", json::array()}},
                      processes))
        break;
      add_threads(process, budget, processes.back()["threads"]);
    }
  }
  if (budget.is_full())
    notes.emplace_back("The later stacks are left out: all together take more than 8 MiB.");
  return json{{"groups", std::move(list)}, {"notes", notes}}.dump();
}

}  // namespace tether::stacks
