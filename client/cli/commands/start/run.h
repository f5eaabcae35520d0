#pragma once

#include <memory>

#include "client/cli/args/command.h"
#include "client/cli/foreground/output_choice.h"
#include "client/files/item_source.h"

namespace tether::cli {

// All that `run` does once it has its spec, which has a task. `invocation` has run's options.
[[noreturn]] void run_spec(Invocation& invocation, GroupSpec spec, OutputChoice choice,
                           std::shared_ptr<files::ItemSource> more_items = nullptr);

}  // namespace tether::cli
