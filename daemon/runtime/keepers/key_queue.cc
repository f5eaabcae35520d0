#include "daemon/runtime/keepers/key_queue.h"

#include <utility>

#include "daemon/keeper/formats/keeper.pb.h"

namespace tether::runtime {

Hold KeyQueue::add(Keys keys) {
  std::erase_if(waiting_, [](const std::weak_ptr<Keys>& each) { return each.expired(); });
  auto held = std::make_shared<Keys>(std::move(keys));
  waiting_.push_back(held);
  if (!keeper_takes_keys_) end_all(Keys::Outcome::keeper_too_old);
  return held;
}

std::shared_ptr<Keys> KeyQueue::first() {
  while (!waiting_.empty() && waiting_.front().expired()) waiting_.pop_front();
  return waiting_.empty() ? nullptr : waiting_.front().lock();
}

std::optional<keeper::Command> KeyQueue::take_command() {
  const std::shared_ptr<Keys> keys = first();
  if (!keys || keys == sent_.lock()) return std::nullopt;
  sent_ = keys;
  keeper::Command command;
  command.mutable_keys()->set_writer(keys->writer);
  command.mutable_keys()->set_offset(keys->offset);
  command.mutable_keys()->set_data(keys->data);
  return command;
}

void KeyQueue::on_report(const keeper::Report& report, bool is_first) {
  if (is_first) sent_.reset();
  keeper_takes_keys_ = report.has_typed();
  if (!keeper_takes_keys_) return end_all(Keys::Outcome::keeper_too_old);
  const std::shared_ptr<Keys> keys = first();
  if (keys && report.typed().writer() == keys->writer &&
      report.typed().offset() >= keys->offset + keys->data.size()) {
    waiting_.pop_front();
    keys->done(Keys::Outcome::taken);
  }
}

void KeyQueue::end_all(Keys::Outcome outcome) {
  while (const std::shared_ptr<Keys> keys = first()) {
    waiting_.pop_front();
    keys->done(outcome);
  }
}

}  // namespace tether::runtime
