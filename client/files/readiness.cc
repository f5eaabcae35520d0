#include "client/files/readiness.h"

#include <re2/re2.h>

#include <algorithm>

#include "common/text.h"

namespace tether::files {
namespace {

std::string port(const Value& value) {
  if (!value.is_string()) return std::to_string(value.integer(1, 65535));
  const std::string& text = value.string();
  if (is_number(text) && (text.size() > 5 || std::stoi(text) < 1 || std::stoi(text) > 65535)) {
    value.expected("a port from 1 to 65535");
  }
  return text;
}

std::string http_path(const Value& value) {
  const std::string& path = value.string();
  if (!path.starts_with('/') ||
      std::any_of(path.begin(), path.end(), [](unsigned char c) { return c <= ' ' || c == 127; })) {
    value.expected(R"(a path without spaces, such as "/health")");
  }
  return path;
}

std::string pattern(const Value& value) {
  if (const RE2 compiled{value.string(), RE2::Quiet}; !compiled.ok()) {
    value.fail(common::in_quotes(value.string()) + " is not an RE2 pattern: " + compiled.error());
  }
  return value.string();
}

}  // namespace

Readiness read_readiness(const Value& table) {
  Readiness ready;
  table.read({{"notify", [&](const Value& v) { ready.notify = v.boolean(); }},
              {"port", [&](const Value& v) { ready.port = port(v); }},
              {"http", [&](const Value& v) { ready.http = http_path(v); }},
              {"log", [&](const Value& v) { ready.log = pattern(v); }},
              {"command", [&](const Value& v) { ready.command = v.command(); }}});
  if (!ready.http.empty() && ready.port.empty()) table.fail("http needs a port beside it");
  return ready;
}

Liveness read_liveness(const Value& table) {
  Liveness live;
  table.read({{"port", [&](const Value& v) { live.port = port(v); }},
              {"http", [&](const Value& v) { live.http = http_path(v); }},
              {"command", [&](const Value& v) { live.command = v.command(); }},
              {"every", [&](const Value& v) { live.every = v.duration(); }},
              {"failures", [&](const Value& v) { live.failures = v.integer(1, 1000); }}});
  if (!live.http.empty() && live.port.empty()) table.fail("http needs a port beside it");
  if (live.port.empty() && live.command.empty()) table.fail("it needs a port or a command");
  if (live.every && *live.every < std::chrono::milliseconds{10}) {
    table.find("every")->expected("at least 10ms");
  }
  return live;
}

}  // namespace tether::files
