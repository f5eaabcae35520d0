// tether-etcd FOLDER PORT [HOST]: runs a job's private etcd until it is killed, with its files in
// FOLDER. Only those who have $TETHER_JOB_KEY can talk to that etcd.
//
// With HOST it does so only if this machine is that host and the port is free, and else exits with
// 0: several nodes of a job may share a machine, and the first of them is then the host. The last
// line on stderr says why it failed.

#include <fcntl.h>
#include <netdb.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/fd.h"
#include "common/spawn.h"
#include "common/text.h"
#include "common/user_signals.h"
#include "common/variables.h"
#include "daemon/cluster/job_certificate.h"

namespace {

using namespace tether;

constexpr int kMostStarts = 100;
constexpr const char* kLog = "etcd.log";

// An address is this machine's if a socket can be bound to it.
bool is_this_machine(const std::string& host) {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (::gethostname(name.data(), HOST_NAME_MAX) == 0 && host == name.data()) return true;
  const addrinfo wanted{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), nullptr, &wanted, &found) != 0) return false;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list{found, ::freeaddrinfo};
  for (; found != nullptr; found = found->ai_next) {
    const common::Fd probe{::socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    if (::bind(probe.get(), found->ai_addr, found->ai_addrlen) == 0) return true;
  }
  return false;
}

// The one that is shipped with tether comes first, since another may be too old.
std::string find_etcd() {
  std::vector<std::string> candidates{common::program_folder() + "/../libexec/tether/bin/etcd"};
  for (const std::string& folder : common::path_folders()) {
    if (folder.starts_with('/')) candidates.push_back(folder + "/etcd");
  }
#ifdef TETHER_ETCD
  candidates.emplace_back(TETHER_ETCD);
#endif
  for (const std::string& candidate : candidates) {
    if (::access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  throw std::runtime_error(
      "there is no etcd in PATH; install Debian's etcd-server or conda-forge's etcd");
}

common::Fd create_private_file(const std::string& name) {
  common::Fd file{::open(name.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
  if (!file) common::throw_errno("cannot make the file " + name);
  return file;
}

void write_certificate() {
  const auto job = cluster::make_job_certificate(common::variable("TETHER_JOB_KEY"));
  if (!job) throw std::runtime_error("OpenSSL cannot make a certificate from the job key");
  if (!common::write_all(create_private_file("certificate.pem").get(), job->certificate) ||
      !common::write_all(create_private_file("key.pem").get(), job->key)) {
    common::throw_errno("cannot write its certificate");
  }
}

std::vector<std::string> etcd_command(const std::string& program, const std::string& port) {
  const std::string url = "https://0.0.0.0:" + port;  // IPv6 too, where there is that.
  // The port for other members asks for no certificate, so it is a socket in the private folder.
  const std::string peers = "unix://localhost:1";
  return {
      program, "--data-dir=data", "--listen-client-urls=" + url, "--advertise-client-urls=" + url,
      "--client-cert-auth", "--trusted-ca-file=certificate.pem", "--cert-file=certificate.pem",
      "--key-file=key.pem", "--enable-grpc-gateway=false", "--listen-peer-urls=" + peers,
      "--initial-advertise-peer-urls=" + peers, "--initial-cluster=default=" + peers,
      // It elects itself sooner than by default.
      "--heartbeat-interval=50", "--election-timeout=250",
      // A loss of power ends the job anyway.
      "--unsafe-no-fsync", "--auto-compaction-retention=10m", "--logger=zap", "--log-level=error"};
}

// Returns its wait status.
int run_etcd(const std::vector<std::string>& command) {
  const common::Fd log = create_private_file(kLog);
  const auto pid = common::spawn(command, {.out = log.get(), .err = log.get()});
  if (!pid) common::throw_errno("cannot run " + command[0]);
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(*pid, &status, 0));
  return status;
}

void prepare_process(const std::string& folder) {
  if (::chdir(folder.c_str()) != 0) common::throw_errno("cannot use the folder " + folder);
  write_certificate();
  // etcd would take these for options.
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("ETCD_")) names.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : names) ::unsetenv(name.c_str());
  ::setenv("GOMAXPROCS", "4", 1);
  rlimit files{};  // Each node has a connection.
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

void serve(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2 || common::variable("TETHER_JOB_KEY").empty()) {
    throw std::runtime_error("tether-etcd is run by tetherd, not by hand");
  }
  const bool is_named_as_host = arguments.size() == 2;
  if (!is_named_as_host && !is_this_machine(arguments[2])) return;
  const std::string& port = arguments[1];
  const std::vector<std::string> command = etcd_command(find_etcd(), port);
  prepare_process(arguments[0]);
  // Slurm sends SIGTERM to every process of a step, and the nodes then need etcd to stop together.
  // A new etcd goes on from the files of the last.
  for (int start = 1; WIFSIGNALED(run_etcd(command)) && start < kMostStarts;) ++start;
  const std::string log = common::read_file(kLog).value_or("");
  if (log.find("address already in use") == std::string::npos) {
    throw std::runtime_error(command[0] + " has ended, and said " +
                             common::in_quotes(log.substr(0, log.find('\n'))));
  }
  if (is_named_as_host) throw std::runtime_error("port " + port + " is in use; name another");
}

}  // namespace

int main(int argc, char** argv) {
  tether::common::ignore_user_signals();
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) std::signal(signal, SIG_IGN);
  try {
    serve({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
