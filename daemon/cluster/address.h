#pragma once

#include <stop_token>
#include <string>

#include "daemon/core/model/spec.h"

namespace tether::cluster {

// Sets `endpoints`, `job` and `uses_tls` from etcd[s]://HOST:PORT[,HOST:PORT…]/JOB, or from the
// HOST:PORT[/JOB] of a private etcd. Only that one keeps its `job_key`. Throws core::Refusal.
void read_url(const std::string& url, core::Rendezvous& rendezvous);

// The address from which this machine would reach HOST:PORT; empty if that is not known. It sends
// nothing, but waits for the name to be looked up, unless it is asked to stop.
std::string address_towards(const std::string& endpoint, const std::stop_token& stop);

}  // namespace tether::cluster
