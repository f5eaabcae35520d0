#include "server/access/revocations.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

namespace tether::server {
namespace {

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using RevocationList = std::unique_ptr<X509_CRL, decltype(&X509_CRL_free)>;

// `is_whole` tells whether the reading stopped only at the end of the text.
template <typename Owner, auto kRead, auto kFree>
std::vector<Owner> read_pem(const std::string& text, bool& is_whole) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input{
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
  std::vector<Owner> objects;
  while (auto* object = kRead(input.get(), nullptr, nullptr, nullptr)) {
    objects.emplace_back(object, kFree);
  }
  is_whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  return objects;
}

std::vector<Certificate> certificates_in(const std::string& text) {
  bool is_whole = false;
  return read_pem<Certificate, PEM_read_bio_X509, X509_free>(text, is_whole);
}

// Two spellings of one name, which OpenSSL takes for the same, have one hash.
std::pair<std::string, std::string> identity(const X509_NAME* issuer, const ASN1_INTEGER* serial) {
  return {std::to_string(X509_NAME_hash_ex(issuer, nullptr, nullptr, nullptr)),
          {reinterpret_cast<const char*>(ASN1_STRING_get0_data(serial)),
           static_cast<std::size_t>(ASN1_STRING_length(serial))}};
}

bool has_signed(const Certificate& signer, const RevocationList& list) {
  const bool has =
      X509_NAME_cmp(X509_get_subject_name(signer.get()), X509_CRL_get_issuer(list.get())) == 0 &&
      X509_CRL_verify(list.get(), X509_get0_pubkey(signer.get())) == 1;
  ERR_clear_error();
  return has;
}

}  // namespace

Revocations::Revocations(const std::string& lists, const std::string& authority) {
  bool is_whole = false;
  const auto found =
      read_pem<RevocationList, PEM_read_bio_X509_CRL, X509_CRL_free>(lists, is_whole);
  if (!is_whole) throw std::runtime_error{"has a damaged revocation list"};
  if (found.empty()) throw std::runtime_error{"has no revocation list (BEGIN X509 CRL)"};
  const std::vector<Certificate> signers = certificates_in(authority);
  for (const RevocationList& list : found) {
    if (std::ranges::none_of(signers, [&](const auto& each) { return has_signed(each, list); })) {
      throw std::runtime_error{"has a list that no certificate in remote.authority has signed"};
    }
    const STACK_OF(X509_REVOKED)* entries = X509_CRL_get_REVOKED(list.get());
    for (int i = 0; i < sk_X509_REVOKED_num(entries); ++i) {
      revoked_.insert(identity(X509_CRL_get_issuer(list.get()),
                               X509_REVOKED_get0_serialNumber(sk_X509_REVOKED_value(entries, i))));
    }
  }
}

bool Revocations::has_any(const std::string& certificates) const {
  return !revoked_.empty() &&
         std::ranges::any_of(certificates_in(certificates), [&](const Certificate& each) {
           return revoked_.contains(
               identity(X509_get_issuer_name(each.get()), X509_get0_serialNumber(each.get())));
         });
}

}  // namespace tether::server
