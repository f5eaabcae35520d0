#include "client/cli/spec/rendezvous.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "client/cli/args/arguments.h"
#include "client/cli/spec/job_key.h"
#include "client/cli/spec/slurm_step.h"
#include "common/fd.h"
#include "common/text.h"

namespace tether::cli {
namespace {

std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

unsigned slurm_number(const char* name) {
  return std::strtoul(from_environment(name).c_str(), nullptr, 10);
}

bool has_scheme(const std::string& url) { return url.find("://") != std::string::npos; }

void take_from_slurm(Rendezvous& rendezvous) {
  const unsigned nodes = slurm_number("SLURM_STEP_NUM_NODES");
  if (slurm_number("SLURM_STEP_NUM_TASKS") > nodes) {
    throw UsageError(
        "srun must start tether once on each node; give it --ntasks-per-node=1, and tether -n");
  }
  // A step that is only a part of the group is told its place by the options.
  if (rendezvous.nodes == 0) rendezvous.nodes = nodes;
  if (!rendezvous.node_rank && rendezvous.nodes == nodes)
    rendezvous.node_rank = slurm_number("SLURM_NODEID");
  rendezvous.host = from_environment("SLURMD_NODENAME");
  std::string& url = rendezvous.url;
  if (url == "auto") {
    const std::string first = first_slurm_node(from_environment("SLURM_STEP_NODELIST"));
    url = slurm_meeting_place(first);
    rendezvous.hosts_etcd = first == rendezvous.host;
    url += '/';
  }
  if (has_scheme(url) && std::count(url.begin(), url.end(), '/') == 2) url += '/';
  if (url.ends_with('/'))
    url += fmt::format("slurm-{}.{}", from_environment("SLURM_JOB_ID"),
                       from_environment("SLURM_STEP_ID"));
}

std::string pem_named_by(const char* variable) {
  return read_pem(variable, from_environment(variable));
}

// As etcdctl reads them.
void take_etcd_user(Rendezvous& rendezvous) {
  std::string& user = rendezvous.user = from_environment("ETCDCTL_USER");
  rendezvous.password = from_environment("ETCDCTL_PASSWORD");
  if (user.empty() || !rendezvous.password.empty()) return;
  const std::size_t colon = user.find(':');
  if (colon == std::string::npos) {
    throw UsageError("ETCDCTL_USER has no password; write NAME:PASSWORD, or set ETCDCTL_PASSWORD");
  }
  rendezvous.password = user.substr(colon + 1);
  user.erase(colon);
}

}  // namespace

std::string read_pem(const std::string& label, const std::string& path) {
  if (path.empty()) return "";
  const std::optional<std::string> text = common::read_file(path);
  if (!text || text->find("-----BEGIN ") == std::string::npos) {
    throw UsageError(fmt::format("{}: cannot read {}: {}", label, common::in_quotes(path),
                                 text ? "it is not in PEM form" : common::error_text(errno)));
  }
  return *text;
}

bool is_in_slurm_step() { return slurm_number("SLURM_STEP_NUM_NODES") > 0; }

void complete_rendezvous(Rendezvous& rendezvous) {
  if (rendezvous.url.empty()) {
    throw UsageError("the file's keys for several nodes need `rendezvous`, or --rendezvous");
  }
  if (is_in_slurm_step()) take_from_slurm(rendezvous);
  if (rendezvous.url == "auto") {
    throw UsageError("--rendezvous auto works only under srun; elsewhere write HOST:PORT");
  }
  if (rendezvous.nodes == 0)
    throw UsageError("--rendezvous needs --nodes N, unless srun starts it");
  if (has_scheme(rendezvous.url)) {
    take_etcd_user(rendezvous);
  } else {
    rendezvous.job_key = job_key();
  }
  if (rendezvous.url.starts_with("etcds:")) {
    rendezvous.authority = pem_named_by("ETCDCTL_CACERT");
    rendezvous.certificate = pem_named_by("ETCDCTL_CERT");
    rendezvous.key = pem_named_by("ETCDCTL_KEY");
  }
}

}  // namespace tether::cli
