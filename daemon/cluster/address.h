#pragma once

#include <string>

#include "daemon/core/spec.h"

namespace tether::cluster {

// Sets `endpoints`, `job` and `uses_tls` from etcd[s]://HOST:PORT[,HOST:PORT…]/JOB. Throws
// core::Refusal.
void read_url(const std::string& url, core::Rendezvous& rendezvous);

// The address from which this machine would reach HOST:PORT; empty if that is not known. It sends
// nothing, but may block to look the name up.
std::string address_towards(const std::string& endpoint);

}  // namespace tether::cluster
