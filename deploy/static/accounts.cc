// Users and groups for the static programs. The host's directory services (LDAP, SSSD) are plug-ins
// for the host's own C library, so these look-ups ask the host's getent(1).
//
// The linker sends each call of NAME to __wrap_NAME. CMakeLists.txt lists the names.

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "common/fd.h"
#include "common/spawn.h"

namespace {

using tether::common::Fd;
using File = std::unique_ptr<FILE, int (*)(FILE*)>;

// What `getent DATABASE [KEY]` prints. Empty on a host that has no getent.
std::string ask_host(const std::string& database, const std::string& key = "") {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  const Fd reader{ends[0]};
  Fd writer{ends[1]};
  std::vector<std::string> argv{"/usr/bin/getent", "--", database};
  if (!key.empty()) argv.push_back(key);
  const auto child = tether::common::spawn(argv, {.out = writer.get()});
  if (!child) return "";
  writer.reset();
  std::string output;
  std::array<char, 4096> buffer{};
  for (ssize_t got = 0;
       (got = TEMP_FAILURE_RETRY(::read(reader.get(), buffer.data(), buffer.size()))) > 0;) {
    output.append(buffer.data(), got);
  }
  TEMP_FAILURE_RETRY(::waitpid(*child, nullptr, 0));
  return output;
}

template <typename Entry>
struct Database {
  const char* name;
  const char* file;
  int (*parse_next)(FILE*, Entry*, char*, std::size_t, Entry**);
};

constexpr Database<passwd> kUsers{"passwd", "/etc/passwd", ::fgetpwent_r};
constexpr Database<group> kGroups{"group", "/etc/group", ::fgetgrent_r};

bool has_name(const passwd& entry, std::string_view name) { return name == entry.pw_name; }
bool has_name(const group& entry, std::string_view name) { return name == entry.gr_name; }
id_t id_of(const passwd& entry) { return entry.pw_uid; }
id_t id_of(const group& entry) { return entry.gr_gid; }

// The local file comes first, as in a usual nsswitch.conf: that costs no process. `matches` is
// told whether the entry is the host's answer to `key`.
template <typename Entry, typename Matches>
int find(const Database<Entry>& database, const std::string& key, Matches matches, Entry* entry,
         char* buffer, std::size_t size, Entry** found) {
  const auto search = [&](const File& file, bool is_answer) {
    int error = file ? 0 : ENOENT;
    while (error == 0 &&
           (error = database.parse_next(file.get(), entry, buffer, size, found)) == 0) {
      if (matches(*entry, is_answer)) return 0;
    }
    *found = nullptr;
    return error;
  };
  int error = search({std::fopen(database.file, "re"), std::fclose}, false);
  if (error != 0 && error != ERANGE && !key.empty()) {
    std::string answer = ask_host(database.name, key) + "\n";
    error = search({::fmemopen(answer.data(), answer.size(), "r"), std::fclose}, true);
  }
  return error == ENOENT ? 0 : error;
}

template <typename Entry, typename... Result>
int find_by_name(const Database<Entry>& database, const char* name, Result... result) {
  // A directory may answer with another spelling of the name. But getent reads a number as an id.
  char* end = nullptr;
  std::strtoul(name, &end, 10);
  const bool is_number = *end == '\0';
  const auto matches = [&](const Entry& entry, bool is_answer) {
    return has_name(entry, name) || (is_answer && !is_number);
  };
  return find(database, name, matches, result...);
}

template <typename Entry, typename... Result>
int find_by_id(const Database<Entry>& database, id_t id, Result... result) {
  const auto matches = [&](const Entry& entry, bool) { return id_of(entry) == id; };
  return find(database, std::to_string(id), matches, result...);
}

// Makes a look-up that returns static storage out of a reentrant one.
template <typename Entry, typename LookUp>
Entry* in_static_storage(LookUp look_up) {
  thread_local Entry entry;
  thread_local std::vector<char> buffer(4096);
  Entry* found = nullptr;
  while (look_up(&entry, buffer.data(), buffer.size(), &found) == ERANGE) {
    buffer.resize(4 * buffer.size());
  }
  return found;
}

// The users that getpwent has yet to return.
struct Listing {
  std::string text =
      tether::common::read_file(kUsers.file, 64 << 20).value_or("") + "\n" + ask_host(kUsers.name);
  File file{::fmemopen(text.data(), text.size(), "r"), std::fclose};
};
thread_local std::unique_ptr<Listing> listing;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int __wrap_getpwnam_r(const char* name, passwd* entry, char* buffer, size_t size, passwd** found) {
  return find_by_name(kUsers, name, entry, buffer, size, found);
}

int __wrap_getpwuid_r(uid_t uid, passwd* entry, char* buffer, size_t size, passwd** found) {
  return find_by_id(kUsers, uid, entry, buffer, size, found);
}

int __wrap_getgrnam_r(const char* name, group* entry, char* buffer, size_t size, group** found) {
  return find_by_name(kGroups, name, entry, buffer, size, found);
}

int __wrap_getgrgid_r(gid_t gid, group* entry, char* buffer, size_t size, group** found) {
  return find_by_id(kGroups, gid, entry, buffer, size, found);
}

passwd* __wrap_getpwuid(uid_t uid) {
  return in_static_storage<passwd>([&](auto... rest) { return find_by_id(kUsers, uid, rest...); });
}

group* __wrap_getgrgid(gid_t gid) {
  return in_static_storage<group>([&](auto... rest) { return find_by_id(kGroups, gid, rest...); });
}

void __wrap_setpwent() { listing.reset(); }

void __wrap_endpwent() { listing.reset(); }

passwd* __wrap_getpwent() {
  if (!listing) listing = std::make_unique<Listing>();
  if (!listing->file) return nullptr;
  return in_static_storage<passwd>(
      [](auto... rest) { return ::fgetpwent_r(listing->file.get(), rest...); });
}

int __wrap_getgrouplist(const char* user, gid_t primary, gid_t* groups, int* count) {
  std::istringstream answer{ask_host("initgroups", user)};  // The name, then the ids.
  answer.ignore(static_cast<std::streamsize>(std::string_view{user}.size()));
  std::vector<gid_t> all{primary};
  for (gid_t gid = 0; answer >> gid;) {
    if (gid != primary) all.push_back(gid);
  }
  const int room = std::exchange(*count, static_cast<int>(all.size()));
  std::copy_n(all.begin(), std::min(room, *count), groups);
  return room < *count ? -1 : *count;
}
}
// NOLINTEND(readability-identifier-naming)
