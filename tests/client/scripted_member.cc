// Uses the library as its one argument says, for the end-to-end tests:
//
//   join; callback feed { say closing }; announce; wait; try { check }
//
// A step is a verb, its words and its blocks; `kVerbs` has them all. What a step has to say is one
// line on stdout. At the end, handles are destroyed newest first, and then the member.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <list>
#include <map>
#include <mutex>
#include <sstream>
#include <thread>

#include "common/fd.h"
#include "common/units.h"
#include "tether/tether.h"

namespace {

using namespace std::chrono_literals;
using tether::Member;

struct Step {
  std::string verb;
  std::vector<std::string> words;
  std::vector<std::vector<Step>> blocks;

  std::string word(std::size_t index, const std::string& otherwise) const {
    return index < words.size() ? words[index] : otherwise;
  }
  std::string text() const {
    std::string joined;
    for (const std::string& part : words) joined += (joined.empty() ? "" : " ") + part;
    return joined;
  }
  tether::Duration duration(std::size_t index) const {
    return tether::common::parse_duration(words.at(index)).value();
  }
  tether::LockMode mode(std::size_t index) const {
    return word(index, "") == "read" ? tether::LockMode::read : tether::LockMode::write;
  }
};

std::vector<Step> parse(std::istream& script) {
  std::vector<Step> steps(1);
  for (std::string token; script >> token && token != "}";) {
    if (token == ";") {
      steps.emplace_back();
    } else if (token == "{") {
      steps.back().blocks.push_back(parse(script));
    } else if (steps.back().verb.empty()) {
      steps.back().verb = token;
    } else {
      steps.back().words.push_back(token);
    }
  }
  std::erase_if(steps, [](const Step& step) { return step.verb.empty(); });
  return steps;
}

struct Handle {
  std::string name;
  tether::Resource resource{};
  tether::Lock lock{};
};

std::optional<Member> member;
std::mutex handles_mutex;
std::list<Handle> handles;

Handle& handle(const std::string& name) {
  const std::lock_guard guard{handles_mutex};
  for (Handle& known : handles) {
    if (known.name == name) return known;
  }
  return handles.emplace_front(Handle{name});
}
tether::Resource& resource(const Step& step) { return handle(step.words.at(0)).resource; }
tether::Lock& lock(const Step& step) { return handle(step.words.at(0)).lock; }

void clean_up() {
  for (Handle& known : handles) {
    known.lock = {};
    known.resource = {};
  }
  if (member) member->leave();
}

void say(const std::string& line) { tether::common::write_all(STDOUT_FILENO, line + "\n"); }

std::string describe(const tether::Cause& cause) {
  return std::string{to_string(cause.kind)} + " [" + cause.task + "] " + cause.message;
}

bool exists(const std::string& file) { return ::access(file.c_str(), F_OK) == 0; }

void run(const std::vector<Step>& steps);

void attempt(const Step& step) {
  using tether::ErrorCode;
  static const std::map<ErrorCode, std::string> kCodes{
      {ErrorCode::invalid_argument, "invalid_argument"},
      {ErrorCode::not_found, "not_found"},
      {ErrorCode::already_exists, "already_exists"},
      {ErrorCode::failed_precondition, "failed_precondition"},
      {ErrorCode::resource_exhausted, "resource_exhausted"},
      {ErrorCode::deadline_exceeded, "deadline_exceeded"},
      {ErrorCode::deadlock, "deadlock"},
      {ErrorCode::cleanup_failed, "cleanup_failed"}};
  try {
    run(step.blocks.at(0));
  } catch (const tether::Stopped& stopped) {
    say("Stopped: " + describe(stopped.cause()));
  } catch (const tether::Error& error) {
    say((kCodes.contains(error.code()) ? kCodes.at(error.code()) : "Error") + ": " + error.what());
  }
}

void in_child(const Step& step) {
  if (const pid_t child = ::fork(); child != 0) {
    int status = 0;
    ::waitpid(child, &status, 0);
    return say("child status " + std::to_string(status));
  }
  run(step.blocks.at(0));
  clean_up();
  member.reset();
  ::_exit(0);
}

// guard NAME D [warn] { body } [{ callback }]
void guard(const Step& step) {
  tether::GuardOptions options{.warn_only = step.word(2, "") == "warn"};
  if (step.blocks.size() > 1) options.callback = [&step] { run(step.blocks[1]); };
  const tether::StallGuard guard{*member, step.words.at(0), step.duration(1), std::move(options)};
  run(step.blocks.at(0));
}

void nest_guards(int count) {
  if (count == 0) return;
  const tether::StallGuard guard{*member, "nested", 1h};
  nest_guards(count - 1);
}

// A child that destroys a guard of its parent's.
void fork_in_guard(const Step& step) {
  std::optional<tether::StallGuard> guard{std::in_place, *member, "forked", step.duration(0)};
  if (const pid_t child = ::fork(); child != 0) {
    ::waitpid(child, nullptr, 0);
    return run(step.blocks.at(0));
  }
  guard.reset();
  ::_exit(0);
}

// Appends the next number, and the fence, to a file. It loses updates unless the lock works.
void count(const Step& step) {
  const tether::Lock held = member->lock("counter");
  int number = 0;
  std::ifstream lines{step.words.at(0)};
  for (std::string line; std::getline(lines, line);) number = std::stoi(line);
  std::this_thread::sleep_for(2ms);
  const tether::common::Fd file{::open(step.words[0].c_str(), O_WRONLY | O_APPEND)};
  tether::common::write_all(file.get(),
                            std::to_string(number + 1) + " " + std::to_string(held.fence()) + "\n");
}

void on_term(int /*signal*/) {
  tether::common::write_all(STDOUT_FILENO, "SIGTERM\n");
  ::_exit(0);
}

using S = const Step&;
const std::map<std::string, void (*)(S)> kVerbs{
    // The process
    {"say", [](S s) { say(s.text()); }},
    {"announce", [](S s) { std::ofstream{s.word(0, "pid")} << ::getpid() << '\n'; }},
    {"gate",
     [](S s) {
       while (!exists(s.word(0, "go"))) std::this_thread::sleep_for(5ms);
     }},
    {"until",
     [](S s) {
       while (!exists(s.words.at(0))) run(s.blocks.at(0));
     }},
    {"repeat",
     [](S s) {
       for (int left = std::stoi(s.words.at(0)); left > 0; --left) run(s.blocks.at(0));
     }},
    {"sleep", [](S s) { std::this_thread::sleep_for(s.duration(0)); }},
    {"hang", [](S) { std::this_thread::sleep_for(1h); }},
    {"pause", [](S) { ::pause(); }},
    {"freeze", [](S) { ::raise(SIGSTOP); }},
    {"exit", [](S s) { ::_exit(std::stoi(s.words.at(0))); }},
    {"ignore_term", [](S) { std::signal(SIGTERM, SIG_IGN); }},
    {"report_term", [](S) { std::signal(SIGTERM, on_term); }},
    {"throw", [](S s) { throw std::runtime_error(s.text()); }},
    {"throw_oom", [](S) { throw std::bad_alloc{}; }},
    {"try", attempt},
    {"thread", [](S s) { std::thread{[&] { run(s.blocks.at(0)); }}.join(); }},
    {"fork", in_child},
    // The member
    {"join", [](S s) { member = s.words.empty() ? Member::join() : Member::join({}, s.words[0]); }},
    {"try_join", [](S) { say((member = Member::try_join()) ? "inside" : "outside"); }},
    {"open", [](S s) { member = Member::open({}, s.words.at(0)); }},
    {"alone", [](S) { member = Member::without_group({}); }},
    {"leave", [](S) { member->leave(); }},
    {"place", [](S) { say(std::to_string(member->group().id()) + "/" + member->task()); }},
    {"wait", [](S) { say("stop: " + describe(member->wait())); }},
    {"wait_for", [](S s) { say(member->wait_for(s.duration(0)) ? "stop" : "no stop"); }},
    {"token", [](S) { say(member->stop_token().stop_requested() ? "token set" : "token clear"); }},
    {"on_token",
     [](S s) {
       static const std::stop_callback kCallback{member->stop_token(),
                                                 [&] { run(s.blocks.at(0)); }};
     }},
    {"check", [](S) { member->throw_if_stopped(); }},
    {"fail", [](S s) { member->fail(s.text()); }},
    {"fail_oom", [](S s) { member->fail(s.text(), {.out_of_memory = true}); }},
    {"beat", [](S) { member->beat(); }},
    {"ready", [](S) { member->ready(); }},
    {"status", [](S s) { member->set_status(s.text()); }},
    {"spawn",
     [](S s) {
       member->spawn(s.words.at(0), [&](const std::stop_token&) { run(s.blocks.at(0)); });
     }},
    // Resources
    {"callback",
     [](S s) {
       resource(s) = member->add_resource(s.word(1, s.words.at(0)), [&](const tether::Cause& why) {
         if (s.blocks.empty()) return say(s.words[0] + ": " + describe(why));
         run(s.blocks[0]);
       });
     }},
    {"path", [](S s) { resource(s) = member->add_path(s.word(1, "")); }},
    {"shm", [](S s) { resource(s) = member->add_shm(s.words.at(1)); }},
    {"command",
     [](S s) {
       resource(s) = member->add_command({s.words.begin() + 1, s.words.end()});
     }},
    {"chdir", [](S s) { say(::chdir(s.words.at(0).c_str()) == 0 ? "moved" : "cannot move"); }},
    {"id", [](S s) { say(std::to_string(resource(s).id())); }},
    {"released", [](S s) { say(resource(s).released() ? "released" : "held"); }},
    {"release", [](S s) { resource(s).release(); }},
    {"keep", [](S s) { resource(s).keep(); }},
    {"destroy", [](S s) { resource(s) = {}; }},
    // Locks: HANDLE NAME [MODE [TIMEOUT]]
    {"lock",
     [](S s) {
       lock(s) = s.words.size() > 3 ? member->lock(s.words[1], s.mode(2), s.duration(3))
                                    : member->lock(s.words.at(1), s.mode(2));
     }},
    {"lock_resource", [](S s) { lock(s) = member->lock(handle(s.words.at(1)).resource); }},
    {"probe",
     [](S s) { say(s.words[0] + (member->try_lock(s.words[0], s.mode(1)) ? " free" : " taken")); }},
    {"unlock", [](S s) { lock(s).release(); }},
    {"fence", [](S s) { say(std::to_string(lock(s).fence())); }},
    {"count", count},
    // Stall guards
    {"guard", guard},
    {"nest_guards", [](S s) { nest_guards(std::stoi(s.words.at(0))); }},
    {"fork_in_guard", fork_in_guard}};

void run(const std::vector<Step>& steps) {
  for (const Step& step : steps) kVerbs.at(step.verb)(step);
}

}  // namespace

int main(int argc, char** argv) {
  std::string spaced;
  for (const char c : std::string_view{argc > 1 ? argv[1] : ""}) {
    spaced += c == ';' || c == '\n' ? " ; " : std::string(1, c);
  }
  std::istringstream script{spaced};
  const std::vector<Step> steps = parse(script);
  int exit_code = 0;
  try {
    run(steps);
  } catch (const std::exception& error) {
    say(std::string{"uncaught: "} + error.what());
    exit_code = 1;
  }
  clean_up();
  return exit_code;
}
