// How the nodes of a job and its private etcd know each other. Each makes the same self-signed
// certificate from the job key, shows it in TLS, and trusts no other.
#pragma once

#include <optional>
#include <string>

namespace tether::cluster {

// The host that the certificate is for, whatever the address of the etcd is.
inline constexpr const char* kJobCertificateName = "etcd.tether.invalid";

// In PEM form.
struct JobCertificate {
  std::string certificate;
  std::string key;
};

// It is slow on purpose, so that a weak job key is costly to guess. Nothing if OpenSSL fails.
std::optional<JobCertificate> make_job_certificate(const std::string& job_key);

}  // namespace tether::cluster
