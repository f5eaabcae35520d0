#include "daemon/runtime/store_thread.h"

#include "daemon/runtime/loop/log.h"

namespace tether::runtime {

void StoreThread::commit(const core::Changes& batch, driver::Host::OnCommitted done) {
  thread_.post([this, &batch, done = std::move(done)] {
    std::optional<core::Refusal> error;
    try {
      store_.commit(batch);
    } catch (const core::Refusal& refusal) {
      error = refusal;
    }
    loop_.post([this, done, error] {
      if (error && !is_failing_)
        log(LogLevel::error, std::string{"cannot commit: "} + error->what());
      if (!error && is_failing_) log(LogLevel::info, "the store can be written again");
      is_failing_ = error.has_value();
      done(error);
    });
  });
}

}  // namespace tether::runtime
