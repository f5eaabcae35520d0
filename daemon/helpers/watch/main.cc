// tether-watch: tells its keeper when files that match a task's patterns have changed. The daemon
// runs it as the group's owner, and ends it.
//
//   tether-watch FOLDER PATTERN...
//
// inotify only says when to look. What has changed is found by comparing one scan with the last, so
// it does not matter how an editor saves, nor whether events were lost.

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "common/os/clock.h"
#include "common/os/socket.h"
#include "common/text.h"
#include "common/user_signals.h"
#include "daemon/helpers/watch/scan.h"
#include "daemon/keeper/formats/file_notice.h"
#include "daemon/keeper/formats/trace_request.h"

namespace tether::watch {
namespace {

using namespace std::chrono_literals;
using Time = std::chrono::nanoseconds;

// A burst of changes is over when none has come for so long, or has lasted so long.
constexpr auto kQuietTime = 200ms;
constexpr auto kLongestBurst = 10s;

// A file's time on the monotonic clock. 0 if it is from before the boot, or from the future.
Time to_monotonic(Time wall) {
  const Time age = os::wall_now() - wall;
  return age < Time{} ? Time{} : std::max(os::monotonic_now() - age, Time{});
}

common::Fd open_inotify() {
  common::Fd inotify{::inotify_init1(IN_CLOEXEC)};
  if (inotify) return inotify;
  throw std::runtime_error{errno == EMFILE ? "this user has too many instances of inotify; raise "
                                             "the sysctl fs.inotify.max_user_instances"
                                           : "cannot use inotify: " + common::error_text(errno)};
}

class Watcher {
 public:
  Watcher(const std::string& folder, const std::vector<std::string>& patterns, std::string keeper)
      : folder_(folder.ends_with('/') ? folder : folder + "/"),
        keeper_(std::move(keeper)),
        patterns_(folder, patterns) {}

  [[noreturn]] void run() {
    // A file may have changed after the task read it, and before we began.
    for (const auto& [path, file] : scan_.files()) note(path, to_monotonic(file.changed_at));
    for (tell();;) {
      await_event(Time::max());
      follow_burst();
      if (!change_.path.empty()) tell();
    }
  }

 private:
  void follow_burst() {
    const Time end = os::monotonic_now() + kLongestBurst;
    for (bool is_unsettled = true; is_unsettled;) {
      while (os::monotonic_now() < end && await_event(os::monotonic_now() + kQuietTime)) {
      }
      Scan next{patterns_, inotify_.get()};
      compare_with(next);
      // Files may still be coming into a folder that we have only just begun to watch.
      is_unsettled = next.is_unsettled(scan_) && os::monotonic_now() < end;
      scan_.give_way_to(next);
      scan_ = std::move(next);
    }
  }

  // Waits for an event that matters. False if `deadline` comes first.
  bool await_event(Time deadline) {
    for (bool matters = false; !matters;) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(
          std::min<Time>(deadline - os::monotonic_now(), 1h));
      if (left <= 0ms) return false;
      pollfd readable{.fd = inotify_.get(), .events = POLLIN};
      if (::poll(&readable, 1, deadline == Time::max() ? -1 : static_cast<int>(left.count())) > 0)
        matters = read_events();
    }
    return true;
  }

  bool read_events() {
    alignas(inotify_event) std::array<char, 64 << 10> buffer;
    const ssize_t size = ::read(inotify_.get(), buffer.data(), buffer.size());
    bool matters = false;
    for (ssize_t at = 0; at < size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(&buffer[at]);
      at += static_cast<ssize_t>(sizeof event + event.len);
      if (!scan_.is_outdated_by(event)) continue;
      matters = true;
      event_at_ = os::monotonic_now();
      // Where times are kept in whole seconds, a scan could overlook this.
      if (const std::string path = scan_.file_written_by(event); !path.empty())
        note(path, event_at_);
    }
    return matters;
  }

  void compare_with(const Scan& next) {
    for (const auto& [path, file] : scan_.files()) {
      if (!next.files().contains(path)) note(path, event_at_);
    }
    for (const auto& [path, file] : next.files()) {
      const auto known = scan_.files().find(path);
      if (known == scan_.files().end() || known->second.version != file.version) {
        note(path, std::max(event_at_, to_monotonic(file.changed_at)));
      }
    }
  }

  void note(const std::string& path, Time at) {
    if (at >= change_.changed_at) change_ = {at, path};
  }

  void tell() {
    if (change_.path.starts_with(folder_)) change_.path.erase(0, folder_.size());
    change_.path = common::shorten(change_.path, 300);
    const std::string message =
        std::string{keeper::kFilesKey} + std::exchange(change_, {}).encode();
    const common::Fd socket{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    // A keeper makes its socket again if that has been removed.
    for (int tries = 0; !os::send_message(socket.get(), message, -1, keeper_); ++tries) {
      if (tries == 25) common::throw_errno("cannot reach its keeper");
      std::this_thread::sleep_for(kQuietTime);
    }
  }

  const std::string folder_;
  const std::string keeper_;
  const Patterns patterns_;
  const common::Fd inotify_ = open_inotify();
  Scan scan_{patterns_, inotify_.get()};
  Time event_at_{};
  keeper::FileNotice change_;  // The latest that has not been told.
};

}  // namespace
}  // namespace tether::watch

int main(int argc, char** argv) {
  tether::common::ignore_user_signals();
  const std::string_view entry = tether::keeper::kKeeperVariable;
  const char* keeper = std::getenv(std::string{entry.substr(0, entry.find('='))}.c_str());
  try {
    if (keeper == nullptr || argc < 3) {
      throw std::invalid_argument{"tether-watch is run by tetherd; see `tether run --watch`"};
    }
    tether::watch::Watcher{argv[1], {argv + 2, argv + argc}, keeper}.run();
  } catch (const std::exception& error) {
    tether::common::write_all(STDERR_FILENO, std::string{error.what()} + "\n");
    return 1;
  }
}
