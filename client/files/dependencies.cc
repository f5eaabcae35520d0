#include "client/files/dependencies.h"

#include <algorithm>
#include <map>

namespace tether::files {

std::vector<std::string> find_cycle(const std::vector<TaskSpec>& tasks) {
  enum class Mark { unseen, on_path, done };
  struct Visit {
    const TaskSpec* task = nullptr;
    Mark mark = Mark::unseen;
    std::size_t next = 0;  // Of its `after`.
  };
  std::map<std::string, Visit> visits;
  for (const TaskSpec& task : tasks) visits[task.name].task = &task;

  for (const TaskSpec& root : tasks) {
    for (std::vector<std::string> path{root.name}; !path.empty();) {
      Visit& visit = visits.at(path.back());
      if (visit.next == visit.task->after.size()) {
        visit.mark = Mark::done;
        path.pop_back();
        continue;
      }
      visit.mark = Mark::on_path;
      path.push_back(visit.task->after[visit.next++]);
      if (visits.at(path.back()).mark == Mark::on_path) {
        return {std::find(path.begin(), path.end(), path.back()), path.end()};
      }
    }
  }
  return {};
}

void keep_tasks(std::vector<TaskSpec>& tasks, std::vector<std::string> names) {
  std::set<std::string> kept;
  while (!names.empty()) {
    const auto task = std::ranges::find(tasks, names.back(), &TaskSpec::name);
    names.pop_back();
    if (!kept.insert(task->name).second) continue;
    names.insert(names.end(), task->after.begin(), task->after.end());
  }
  std::erase_if(tasks, [&](const TaskSpec& task) { return !kept.contains(task.name); });
}

void remove_tasks(std::vector<TaskSpec>& tasks, const std::set<std::string>& names) {
  for (const std::string& name : names) {
    const auto removed = std::find_if(tasks.begin(), tasks.end(),
                                      [&](const TaskSpec& task) { return task.name == name; });
    const std::vector<std::string> earlier = std::move(removed->after);
    tasks.erase(removed);
    for (TaskSpec& task : tasks) {
      if (std::erase(task.after, name) == 0) continue;
      for (const std::string& other : earlier) {
        if (std::count(task.after.begin(), task.after.end(), other) == 0) {
          task.after.push_back(other);
        }
      }
    }
  }
}

}  // namespace tether::files
