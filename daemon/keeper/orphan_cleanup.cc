#include "daemon/keeper/orphan_cleanup.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "common/os/clock.h"
#include "common/os/process.h"
#include "daemon/keeper/formats/log_reader.h"
#include "daemon/keeper/task/confinement.h"
#include "daemon/keeper/task/exec.h"

namespace tether::keeper {
namespace {

using namespace std::chrono_literals;

os::ProcessId to_id(const ProcessId& id) { return {id.pid(), id.start_ticks()}; }

// The keeper's spawner adopts its processes and kills them, and only then reaps the keeper.
bool spawner_is_cleaning_up(const Report& record) {
  const std::optional<os::Process> keeper = os::find_process(to_id(record.keeper()));
  return keeper && keeper->parent == record.spawner_pid();
}

// If the spawner was killed too, the task's processes have gone to init. They can still be found:
// the first process by its id, others by the variable that names their keeper, and the descendants
// of both.
bool kill_strays(const Report& record) {
  std::vector<os::Process> strays =
      os::processes_with_variable(std::string{kKeeperVariable} + record.socket_path(),
                                  record.has_owner_uid() ? record.owner_uid() : ::geteuid());
  if (auto first = os::find_process(to_id(record.first()))) strays.push_back(std::move(*first));
  for (std::size_t i = 0, roots = strays.size(); i < roots; ++i) {
    const std::vector<os::Process> below = os::descendants_of(strays[i].id);
    strays.insert(strays.end(), below.begin(), below.end());
  }
  bool any_alive = false;
  for (const os::Process& stray : strays) {
    if (os::send_signal(stray.id, SIGKILL) && !stray.is_zombie()) any_alive = true;
  }
  return any_alive;
}

}  // namespace

void clean_up_orphans(const std::string& record_path, Report& record) {
  // After a restart of the machine, the pids in the record belong to other processes.
  if (record.boot_id() == os::boot_id()) {
    const Confinement confinement{record.cgroup()};
    confinement.kill_all();
    const auto give_up = os::monotonic_now() + 30s;
    for (auto pause = 1ms;
         (spawner_is_cleaning_up(record) || kill_strays(record)) && os::monotonic_now() < give_up;
         pause = std::min(2 * pause, 500ms)) {
      std::this_thread::sleep_for(pause);
    }
    confinement.remove();
  }
  ::unlink(record.socket_path().c_str());
  const std::uint64_t end = std::max(record.output_bytes(), LogReader{record_path}.find_end());
  record.set_disk_bytes(record.disk_bytes() + end - record.output_bytes());
  record.set_output_bytes(end);
  record.set_input_closed(true);
  record.set_lost(true);
  record.set_gone(true);
}

}  // namespace tether::keeper
