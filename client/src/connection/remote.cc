#include "client/src/connection/remote.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <cerrno>

#include <fmt/format.h>
#include "common/fd.h"
#include "common/text.h"
#include "common/variables.h"
#include "tether/error.h"

namespace tether::detail {
namespace {

std::string pem_text(const std::string& address, std::string path, const char* variable) {
  if (path.empty()) path = common::variable(variable);
  if (path.empty()) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("cannot use the address {}: TCP needs mutual TLS, and {} is not set",
                            common::in_quotes(address), variable));
  }
  const std::optional<std::string> text = common::read_file(path);
  if (!text || text->find("-----BEGIN ") == std::string::npos) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{}: cannot read {}: {}", variable, common::in_quotes(path),
                            text ? "it is not in PEM form" : common::error_text(errno)));
  }
  return *text;
}

}  // namespace

bool Remote::is_address(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  return !address.starts_with("unix:") && colon != std::string::npos && colon > 0 &&
         colon + 1 < address.size() &&
         address.find_first_not_of("0123456789", colon + 1) == std::string::npos;
}

Remote::Remote(std::string address, const TlsOptions& files)
    : address_(std::move(address)),
      authority_(pem_text(address_, files.authority, "TETHER_TLS_AUTHORITY")),
      certificate_(pem_text(address_, files.certificate, "TETHER_TLS_CERTIFICATE")),
      key_(pem_text(address_, files.key, "TETHER_TLS_KEY")) {}

std::shared_ptr<grpc::Channel> Remote::open(grpc::ChannelArguments& arguments) const {
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Without this, a new channel would reuse an old one's connection and its reconnection delay.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Pings detect a broken network, which closes no connection.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 5000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return grpc::CreateCustomChannel(
      "dns:///" + address_, grpc::SslCredentials({authority_, key_, certificate_}), arguments);
}

void Remote::fail(const std::string& reason) const {
  const std::size_t last = reason.rfind(": ");
  const std::string detail = last == std::string::npos ? reason : reason.substr(last + 2);
  const bool is_network = reason.find("Failed to connect") != std::string::npos ||
                          reason.find("DNS") != std::string::npos;
  throw Error(
      ErrorCode::unavailable,
      fmt::format("cannot reach the daemon at {}: {}{}", common::printable(address_),
                  common::printable(detail),
                  is_network
                      ? ""
                      : "; both certificates must be in date and from the authority that the "
                        "other side trusts, and the daemon's must name this host"));
}

}  // namespace tether::detail
