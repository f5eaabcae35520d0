#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tether::runtime {

// [users] in tetherd.toml.
struct UsersConfig {
  std::string group;  // Empty: the daemon serves only its own user.
  std::string admin_group;
  std::uint64_t connections = 500;
  std::uint64_t calls = 2000;
  std::uint64_t log_space = std::uint64_t{20} << 30;
};

// [remote] in tetherd.toml.
struct RemoteConfig {
  std::string listen;  // Empty: no TCP.
  std::string certificate;
  std::string key;
  std::string authority;
  std::string revocations;                   // Empty: no certificate is revoked.
  std::map<std::string, std::string> users;  // By the name in a certificate.
};

}  // namespace tether::runtime
