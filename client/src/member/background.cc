#include "client/src/member/background.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include "common/fd.h"
#include "common/text.h"

namespace tether::detail {
namespace {

thread_local int callback_depth = 0;

// A new thread begins with the mask of the one that starts it.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t signals;
    ::sigfillset(&signals);
    // A fault whose signal is blocked would bypass the program's crash handler.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
      ::sigdelset(&signals, fault);
    }
    ::pthread_sigmask(SIG_BLOCK, &signals, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

std::thread start_thread(const char* name, std::function<void()> work) {
  const SignalsBlocked blocked;
  return std::thread{[name, work = std::move(work)] {
    ::pthread_setname_np(::pthread_self(), name);
    work();
  }};
}

void run_detached(const char* name, const std::function<void()>& work) {
  try {
    start_thread(name, work).detach();
  } catch (const std::system_error&) {
    work();
  }
}

CallbackScope::CallbackScope() { ++callback_depth; }
CallbackScope::~CallbackScope() { --callback_depth; }
bool CallbackScope::is_active() { return callback_depth > 0; }

std::string current_exception_text() {
  try {
    throw;
  } catch (const std::exception& error) {
    return *error.what() != '\0' ? error.what() : "an exception with no message";
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

void warn(std::string_view message) {
  common::write_all(STDERR_FILENO, "tether: " + common::printable(message) + "\n");
}

ForkDetector::ForkDetector() {
  [[maybe_unused]] static const int registered =
      ::pthread_atfork(nullptr, nullptr, [] { ++forks; });
}

}  // namespace tether::detail
