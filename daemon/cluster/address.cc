#include "daemon/cluster/address.h"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "common/fd.h"
#include "common/parse_number.h"
#include "common/text.h"

namespace tether::cluster {
namespace {

std::string look_up_route(const std::string& endpoint) {
  const std::size_t colon = endpoint.rfind(':');
  std::string host = endpoint.substr(0, colon);
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  const addrinfo wanted{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), &endpoint[colon + 1], &wanted, &found) != 0) return "";
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list{found, ::freeaddrinfo};
  for (; found != nullptr; found = found->ai_next) {
    const common::Fd probe{::socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    sockaddr_storage storage{};
    auto* own = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    std::array<char, NI_MAXHOST> text{};
    if (::connect(probe.get(), found->ai_addr, found->ai_addrlen) == 0 &&
        ::getsockname(probe.get(), own, &size) == 0 &&
        ::getnameinfo(own, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0) {
      return text.data();
    }
  }
  return "";
}

// Returns what is wrong with it, or null.
const char* read_private_address(const std::string& text, core::Rendezvous& rendezvous) {
  const std::size_t slash = std::min(text.find('/'), text.size());
  const std::string endpoint = text.substr(0, slash);
  const std::size_t colon = endpoint.rfind(':');
  if (colon == std::string::npos || endpoint.ends_with(']')) return "names no port";
  if (colon == 0) return "names no host";
  if (endpoint.find_first_of(", ") != std::string::npos) return "names more than one host";
  if (endpoint.find(':') != colon && !(endpoint[0] == '[' && endpoint[colon - 1] == ']')) {
    return "has an IPv6 address that is not in brackets";
  }
  if (common::parse_number<std::uint16_t>(endpoint.substr(colon + 1)).value_or(0) == 0) {
    return "has a port that is no number from 1 to 65535";
  }
  if (rendezvous.job_key.empty()) return "needs a job key";
  rendezvous.endpoints = {endpoint};
  rendezvous.job = slash + 1 < text.size() ? text.substr(slash + 1) : "job";
  rendezvous.uses_tls = true;
  return nullptr;
}

}  // namespace

void read_url(const std::string& url, core::Rendezvous& rendezvous) {
  const auto refuse = [&](const std::string& flaw) {
    throw core::Refusal{core::Refusal::Code::invalid,
                        "rendezvous: " + common::in_quotes(common::shorten(url, 200)) + " " + flaw +
                            "; write HOST:PORT, or for an outside etcd etcd://HOST:2379/JOB, with "
                            "etcds:// for TLS"};
  };
  if (url.size() > 4096) refuse("is longer than 4096 bytes");
  if (url.find("://") == std::string::npos) {
    if (const char* flaw = read_private_address(url, rendezvous)) refuse(flaw);
    return;
  }
  rendezvous.job_key.clear();
  rendezvous.uses_tls = url.starts_with("etcds://");
  if (!rendezvous.uses_tls && !url.starts_with("etcd://")) refuse("is no etcd address");
  const std::string rest = url.substr(url.find("//") + 2);
  const std::size_t slash = rest.find('/');
  if (slash == std::string::npos || slash + 1 == rest.size()) refuse("names no job");
  rendezvous.job = rest.substr(slash + 1);
  for (std::string& endpoint : common::split(rest.substr(0, slash), ',')) {
    if (endpoint.empty() || endpoint.starts_with(':')) refuse("names no host");
    if (endpoint.ends_with(']') || endpoint.find(':') == std::string::npos) endpoint += ":2379";
    if (endpoint.ends_with(':') || endpoint[endpoint.find_last_not_of("0123456789")] != ':') {
      refuse("has a port that is no number");
    }
    rendezvous.endpoints.push_back(endpoint);
  }
}

// A lookup cannot be cancelled, and takes as long as the name servers are silent. So it has a
// thread of its own, which nobody joins.
std::string address_towards(const std::string& endpoint, const std::stop_token& stop) {
  struct Lookup {
    std::mutex mutex;
    std::condition_variable_any done;
    std::optional<std::string> address;
  };
  const auto lookup = std::make_shared<Lookup>();
  std::thread{[lookup, endpoint] {
    std::string address = look_up_route(endpoint);
    const std::lock_guard lock{lookup->mutex};
    lookup->address = std::move(address);
    lookup->done.notify_all();
  }}.detach();
  std::unique_lock lock{lookup->mutex};
  lookup->done.wait(lock, stop, [&] { return lookup->address.has_value(); });
  return lookup->address.value_or("");
}

}  // namespace tether::cluster
