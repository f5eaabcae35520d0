#include "client/cli/torchrun/meeting.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <random>
#include <sstream>

#include "client/cli/spec/rendezvous.h"
#include "common/parse_number.h"
#include "common/text.h"

namespace tether::cli::torchrun {
namespace {

constexpr int kMasterPort = 29500;
constexpr int kC10dPort = 29400;
constexpr int kEtcdPort = 2379;
// torchrun's store and the ranks' can share a port, and an etcd cannot. The second port is not the
// next one, which people give to their next job.
constexpr int kSecondPortOffset = 111;

std::string without_spaces(std::string text) {
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return text.erase(0, text.find_first_not_of(" \t\r\n"));
}

// --rdzv-conf.
class Conf {
 public:
  explicit Conf(const Arguments& given) {
    std::istringstream entries{without_spaces(given.text("rdzv-conf").value_or(""))};
    for (std::string entry; std::getline(entries, entry, ',');) {
      const std::size_t equals = entry.find('=');
      if (equals == 0 || equals == std::string::npos) {
        throw UsageError("--rdzv-conf: " + common::in_quotes(entry) + " is not KEY=VALUE");
      }
      values_[without_spaces(entry.substr(0, equals))] = without_spaces(entry.substr(equals + 1));
    }
  }

  std::string text(const std::string& key) const {
    return values_.contains(key) ? values_.at(key) : "";
  }
  std::optional<int> number(const std::string& key, int highest) const {
    if (!values_.contains(key)) return std::nullopt;
    return files::FlagValue{"--rdzv-conf " + key, {text(key)}}.integer(1, highest);
  }
  std::optional<bool> truth(const std::string& key) const {
    std::string word = text(key);
    if (word.empty()) return std::nullopt;
    for (char& c : word) c = std::tolower(static_cast<unsigned char>(c));
    const std::vector<std::string> words{"1", "true",  "t", "yes", "y",
                                         "0", "false", "f", "no",  "n"};
    return files::FlagValue{"--rdzv-conf " + key, {word}}.choice(words) < words.size() / 2;
  }
  std::string pem(const std::string& key) const {
    return read_pem("--rdzv-conf " + key, text(key));
  }

 private:
  std::map<std::string, std::string> values_;
};

struct HostAndPort {
  std::string host;  // Without brackets.
  int port = 0;

  std::string with_port(int number) const {
    return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, number)
                                               : fmt::format("[{}]:{}", host, number);
  }
  int second_port(const Conf& conf) const {
    const int above = port + kSecondPortOffset;
    return conf.number("tether_port", UINT16_MAX)
        .value_or(above <= UINT16_MAX ? above : port - kSecondPortOffset);
  }
};

std::string without_brackets(const std::string& host) {
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

HostAndPort rdzv_endpoint(const Arguments& given, int default_port) {
  const std::string text = without_spaces(given.text("rdzv-endpoint").value_or("localhost"));
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos || text.ends_with(']')) {
    return {without_brackets(text), default_port};
  }
  const auto port = common::parse_number<std::uint16_t>(text.substr(colon + 1));
  if (!port || colon == 0 || text.find('/') != std::string::npos) {
    throw UsageError("--rdzv-endpoint: " + common::in_quotes(text) + " is not HOST:PORT");
  }
  return {without_brackets(text.substr(0, colon)), *port};
}

// The fewest and the most.
std::pair<unsigned, unsigned> node_count(const Arguments& given) {
  const std::string text = given.text("nnodes").value_or("1");
  const auto count = [](const std::string& part) {
    return files::FlagValue{"--nnodes", {part}}.count();
  };
  const std::size_t colon = text.find(':');
  const unsigned fewest = count(text.substr(0, colon));
  const unsigned most = colon == std::string::npos ? fewest : count(text.substr(colon + 1));
  if (most < fewest) throw UsageError("--nnodes: in MIN:MAX, the smaller number comes first");
  if (given.has("standalone")) {
    if (fewest > 1) throw UsageError("--standalone is for one node, and --nnodes asks for more");
    return {1, 1};
  }
  return {fewest, most};
}

std::string random_run_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

// The ranks get the master's address and port as they were given, and the etcd is beside them.
void meet_at_master(const Arguments& given, const Conf& conf, unsigned nodes, Meeting& meeting) {
  const HostAndPort master =
      given.has("rdzv-endpoint")
          ? rdzv_endpoint(given, kMasterPort)
          : HostAndPort{
                without_brackets(given.text("master-addr").value_or("127.0.0.1")),
                static_cast<int>(given.number("master-port", 0, UINT16_MAX).value_or(kMasterPort))};
  const std::uint64_t rank = given.number("node-rank", 0, nodes - 1).value_or(0);
  meeting.variables["MASTER_ADDR"] = master.host;
  if (master.port != 0) meeting.variables["MASTER_PORT"] = std::to_string(master.port);
  if (nodes == 1) return;
  if (master.port == 0) throw UsageError("--master-port: several nodes cannot meet at port 0");
  meeting.flags["rendezvous"] = master.with_port(master.second_port(conf));
  meeting.flags["node-rank"] = std::to_string(rank);
  meeting.flags["rendezvous-timeout"] =
      std::to_string(conf.number("timeout", INT32_MAX).value_or(900));
  meeting.hosts_etcd = rank == 0;
}

void meet_at_endpoint(const Arguments& given, const Conf& conf, bool is_c10d, Meeting& meeting) {
  const HostAndPort endpoint = rdzv_endpoint(given, is_c10d ? kC10dPort : kEtcdPort);
  if (endpoint.port == 0) throw UsageError("--rdzv-endpoint: several nodes cannot meet at port 0");
  std::string job = meeting.run_id;
  std::ranges::replace(job, '/', '_');
  std::string& url = meeting.flags["rendezvous"] = endpoint.with_port(endpoint.port) + "/" + job;
  if (const auto address = given.text("local-addr")) meeting.flags["node-address"] = *address;
  if (const auto seconds = conf.number("join_timeout", INT32_MAX)) {
    meeting.flags["rendezvous-timeout"] = std::to_string(*seconds);
  }
  if (is_c10d || !conf.text("tether_port").empty()) {
    meeting.variables["MASTER_PORT"] = std::to_string(endpoint.second_port(conf));
  }
  if (is_c10d) {
    if (conf.text("store_type") == "file") {
      throw UsageError("--rdzv-conf store_type=file is not supported; give a HOST:PORT to meet at");
    }
    meeting.hosts_etcd = conf.truth("is_host");
    return;
  }
  url.insert(0, conf.text("protocol") == "https" ? "etcds://" : "etcd://");
  meeting.authority = conf.pem("ca_cert") + conf.pem("cacert");
  meeting.certificate = conf.pem("ssl_cert") + conf.pem("cert");
  meeting.key = conf.pem("ssl_cert_key") + conf.pem("key");
}

}  // namespace

Meeting plan_meeting(const Arguments& given) {
  const auto [fewest, nodes] = node_count(given);
  const Conf conf{given};
  const std::string backend =
      given.has("standalone") ? "c10d" : given.text("rdzv-backend").value_or("static");
  if (backend != "static" && backend != "c10d" && backend != "etcd" && backend != "etcd-v2") {
    throw UsageError("--rdzv-backend " + common::in_quotes(backend) +
                     " is not supported; there are static, c10d, etcd and etcd-v2");
  }
  // As in torchrun, a single node that is given no port picks a free one.
  const bool is_standalone =
      given.has("standalone") || (backend == "static" && nodes == 1 &&
                                  !given.has("rdzv-endpoint") && !given.has("master-port"));
  Meeting meeting{.run_id =
                      is_standalone ? random_run_id() : given.text("rdzv-id").value_or("none")};
  meeting.variables["TORCHELASTIC_RUN_ID"] = meeting.run_id;
  // As in torchrun, the static backend waits for the most nodes.
  if (nodes > 1) {
    meeting.flags["nodes"] = fmt::format("{}:{}", backend == "static" ? nodes : fewest, nodes);
  }
  if (backend == "static" && !is_standalone) {
    meet_at_master(given, conf, nodes, meeting);
  } else if (nodes > 1) {
    meet_at_endpoint(given, conf, backend == "c10d", meeting);
  } else if (const auto address = given.text("local-addr")) {
    meeting.variables["MASTER_ADDR"] = *address;
  }
  return meeting;
}

}  // namespace tether::cli::torchrun
