// tether-profile: samples tasks for a while, and leaves them running. The daemon runs it under a
// keeper, as their owner. `tether profile --pid` runs it too, with no daemon.
//
//   tether-profile --for MILLISECONDS SUBJECT...
//
// daemon/helpers/stacks/subjects.h says what a SUBJECT is. stdout is one line: a tether.v1.Profile
// in JSON. After a failure, the last line of stderr says why.

#include <sys/resource.h>
#include <unistd.h>

#include <span>
#include <string>
#include <vector>

#include "common/fd.h"
#include "common/parse_number.h"
#include "common/user_signals.h"
#include "daemon/helpers/profile/record.h"
#include "daemon/helpers/profile/report.h"
#include "daemon/helpers/profile/workers.h"
#include "daemon/helpers/stacks/subjects.h"

namespace tether::profile {
namespace {

int fail(const std::string& message, int code = 1) {
  common::write_all(STDERR_FILENO, message + '\n');
  return code;
}

// Each library of each rank may be open at once.
void allow_many_files() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

int run(std::span<const std::string_view> words, Session& session) {
  const bool has_duration = words.size() >= 2 && words[0] == "--for";
  const auto duration = common::parse_number<std::uint32_t>(has_duration ? words[1] : "");
  const auto subjects = duration ? stacks::read_subjects(words.subspan(2)) : std::nullopt;
  if (!subjects) return fail("tether-profile is run by tetherd; use `tether profile GROUP`", 2);
  if (const std::string refusal = stacks::tracing_refusal(*subjects); !refusal.empty())
    return fail(refusal);
  allow_many_files();

  Recording recording = record(*subjects, std::chrono::milliseconds{*duration}, session);
  Verdict verdict = judge(recording.ranks, session.table);
  if (verdict.straggler)
    verdict.straggler->summary =
        summary_with_workers(*verdict.straggler, recording.ranks, session.table);
  verdict.notes.insert(verdict.notes.end(), recording.notes.begin(), recording.notes.end());
  const std::string json = to_json(recording.ranks, verdict, recording.duration, session.table);
  return common::write_all(STDOUT_FILENO, json + '\n') ? 0 : 1;
}

}  // namespace
}  // namespace tether::profile

int main(int argc, char** argv) {
  tether::common::ignore_user_signals();
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  tether::profile::Session session;
  try {
    ::_exit(tether::profile::run(words, session));
  } catch (const std::exception& error) {
    ::_exit(tether::profile::fail(error.what()));
  }
}
