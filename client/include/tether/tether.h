// The C++ client of tether.
//
//   tether::Client client;  // Finds the daemon, or starts one.
//   tether::Group group = client.submit({
//       .name = "train",
//       .tasks = {{.name = "worker", .command = {"python3", "train.py"}, .replicas = 4}}});
//   tether::GroupStatus status = group.wait();
//   if (status.cause) std::cerr << status.cause->task << ": " << status.cause->message << '\n';
//
// Failures throw tether::Error. Any thread may call anything, on the same object too. Fields are
// only ever appended to a struct, each with a default, and enumerators to an enum.
#pragma once

#include "tether/client.h"
#include "tether/error.h"
#include "tether/group.h"
#include "tether/lock.h"
#include "tether/logs.h"
#include "tether/member.h"
#include "tether/profile.h"
#include "tether/queue.h"
#include "tether/resource.h"
#include "tether/revision.h"
#include "tether/spec.h"
#include "tether/stacks.h"
#include "tether/stall_guard.h"
#include "tether/status.h"
#include "tether/terminal.h"
