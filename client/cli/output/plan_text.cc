#include "client/cli/output/plan_text.h"

#include "client/cli/output/table.h"

namespace tether::cli {

std::string plan_text(const Plan& plan) {
  Table table;
  for (const Change& change : plan.changes) {
    table.add({std::string{to_string(change.action)}, change.task.empty() ? "(group)" : change.task,
               change.reason});
  }
  return table.render();
}

}  // namespace tether::cli
