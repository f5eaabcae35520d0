#pragma once

#include <set>
#include <string>
#include <utility>

namespace tether::server {

// The certificates that an authority has taken back. gRPC can check a folder of lists, but only in
// the handshake, which a connection that stays open never repeats.
class Revocations {
 public:
  Revocations() = default;
  // Both are PEM text. Throws std::runtime_error unless there is at least one list, and each is
  // signed by a certificate in `authority`. A list that is out of date still counts.
  Revocations(const std::string& lists, const std::string& authority);

  // Whether any of these PEM certificates is listed.
  bool has_any(const std::string& certificates) const;

 private:
  std::set<std::pair<std::string, std::string>> revoked_;  // The issuer's name and the serial.
};

}  // namespace tether::server
