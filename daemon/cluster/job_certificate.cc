#include "daemon/cluster/job_certificate.h"

#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <array>
#include <memory>
#include <string_view>

namespace tether::cluster {
namespace {

template <typename Object, auto kFree>
using Handle = std::unique_ptr<Object, std::integral_constant<decltype(kFree), kFree>>;
using KeyPair = Handle<EVP_PKEY, &EVP_PKEY_free>;

// Any 32 bytes are an Ed25519 key, and its signatures hold nothing random. So all nodes get the
// same certificate, byte for byte.
KeyPair derive_key_pair(const std::string& job_key) {
  constexpr std::string_view kSalt = "tether job key 1";
  std::array<unsigned char, 32> seed{};
  if (EVP_PBE_scrypt(job_key.data(), job_key.size(),
                     reinterpret_cast<const unsigned char*>(kSalt.data()), kSalt.size(), 1 << 14, 8,
                     1, 0, seed.data(), seed.size()) != 1) {
    return nullptr;
  }
  return KeyPair{EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, seed.data(), seed.size())};
}

bool add_extension(X509* certificate, int kind, const std::string& value) {
  const Handle<X509_EXTENSION, &X509_EXTENSION_free> extension{
      X509V3_EXT_conf_nid(nullptr, nullptr, kind, value.c_str())};
  return extension && X509_add_ext(certificate, extension.get(), -1) == 1;
}

// It is valid at all times, since the nodes' clocks may differ.
bool sign_itself(X509* certificate, EVP_PKEY* key) {
  X509_NAME* name = X509_get_subject_name(certificate);
  return X509_set_version(certificate, 2) == 1 &&
         ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) == 1 &&
         ASN1_TIME_set_string(X509_getm_notBefore(certificate), "700101000000Z") == 1 &&
         ASN1_TIME_set_string(X509_getm_notAfter(certificate), "99991231235959Z") == 1 &&
         X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                    reinterpret_cast<const unsigned char*>(kJobCertificateName), -1,
                                    -1, 0) == 1 &&
         X509_set_issuer_name(certificate, name) == 1 && X509_set_pubkey(certificate, key) == 1 &&
         add_extension(certificate, NID_basic_constraints, "critical,CA:TRUE") &&
         add_extension(certificate, NID_subject_alt_name,
                       std::string{"DNS:"} + kJobCertificateName) &&
         X509_sign(certificate, key, nullptr) > 0;
}

std::string contents_of(BIO* memory) {
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(memory, &bytes);
  return {bytes, static_cast<std::size_t>(size)};
}

}  // namespace

std::optional<JobCertificate> make_job_certificate(const std::string& job_key) {
  const KeyPair key = derive_key_pair(job_key);
  const Handle<X509, &X509_free> certificate{X509_new()};
  const Handle<BIO, &BIO_free_all> certificate_text{BIO_new(BIO_s_mem())};
  const Handle<BIO, &BIO_free_all> key_text{BIO_new(BIO_s_mem())};
  if (!key || !certificate || !certificate_text || !key_text ||
      !sign_itself(certificate.get(), key.get()) ||
      PEM_write_bio_X509(certificate_text.get(), certificate.get()) != 1 ||
      PEM_write_bio_PrivateKey(key_text.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) !=
          1) {
    return std::nullopt;
  }
  return JobCertificate{contents_of(certificate_text.get()), contents_of(key_text.get())};
}

}  // namespace tether::cluster
