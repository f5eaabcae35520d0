// Makes the C library inside the static programs safe on a host that has another one.

#include <netdb.h>
#include <nss.h>

#include <cerrno>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

// The host's shared libraries, such as OpenSSL's engines, are built for the host's C library.
void* __wrap_dlopen(const char*, int) { return nullptr; }

// For that reason too, hosts are found only in the two ways that need no plug-in. They are the ways
// of gRPC's own resolver.
decltype(::getaddrinfo) __real_getaddrinfo;
int __wrap_getaddrinfo(const char* host, const char* service, const addrinfo* wanted,
                       addrinfo** found) {
  [[maybe_unused]] static const bool configured = ::__nss_configure_lookup("hosts", "files dns") +
                                                  ::__nss_configure_lookup("services", "files");
  return __real_getaddrinfo(host, service, wanted, found);
}

// Older container runtimes answer clone3(2) with EPERM, and then glibc starts no thread. After
// ENOSYS it uses clone(2).
int __wrap___clone3() {
  errno = ENOSYS;
  return -1;
}
}
// NOLINTEND(readability-identifier-naming)
