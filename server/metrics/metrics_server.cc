#include "server/metrics/metrics_server.h"

#include <fmt/format.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <thread>

namespace tether::server {
namespace {

namespace http = boost::beast::http;
using boost::asio::ip::tcp;
using boost::system::error_code;

// Any local user can connect, and none may use up the daemon's descriptors.
constexpr long kMostScrapers = 16;
constexpr auto kScrapeTime = std::chrono::seconds{10};
constexpr std::size_t kLargestScrapeRequest = 8 << 10;

struct Scrape {
  explicit Scrape(tcp::socket client) : socket(std::move(client)), timer(socket.get_executor()) {}

  tcp::socket socket;
  boost::asio::steady_timer timer;
  boost::beast::flat_buffer buffer{kLargestScrapeRequest};
  http::request<http::empty_body> request;
  http::response<http::string_body> response;
  std::shared_ptr<void> counted;  // A copy of Impl::open_scrapes_, whose use count is their number.
};

}  // namespace

class MetricsServer::Impl {
 public:
  Impl(runtime::Loop& loop, std::uint16_t port, std::string path,
       std::function<std::string()> render)
      : loop_(loop),
        path_(std::move(path)),
        render_(std::move(render)),
        acceptor_(*context_, {boost::asio::ip::address_v4::loopback(), port}),
        address_(fmt::format("127.0.0.1:{}", acceptor_.local_endpoint().port())) {
    accept();
    thread_ = std::thread{[this] { context_->run(); }};
  }

  ~Impl() {
    context_->stop();
    thread_.join();
  }

  const std::string& address() const { return address_; }

 private:
  void accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket client) {
      // Out of descriptors, most likely. This thread has nothing else to do.
      if (error) std::this_thread::sleep_for(std::chrono::milliseconds{100});
      if (!error && open_scrapes_.use_count() <= kMostScrapers) read(std::move(client));
      accept();
    });
  }

  void read(tcp::socket client) {
    const auto scrape = std::make_shared<Scrape>(std::move(client));
    scrape->counted = open_scrapes_;
    scrape->timer.expires_after(kScrapeTime);
    scrape->timer.async_wait([weak = std::weak_ptr{scrape}](error_code error) {
      if (const auto overdue = weak.lock(); overdue && !error) overdue->socket.close(error);
    });
    http::async_read(scrape->socket, scrape->buffer, scrape->request,
                     [this, scrape](error_code error, std::size_t) {
                       if (!error) answer(scrape);
                     });
  }

  void answer(const std::shared_ptr<Scrape>& scrape) {
    const std::string target{scrape->request.target()};
    if (scrape->request.method() != http::verb::get ||
        target.substr(0, target.find('?')) != path_) {
      return write(scrape, http::status::not_found, "try GET " + path_ + "\n");
    }
    // The loop may be destroyed with this still in it, and the scrape needs its context to the end.
    loop_.post([this, both = std::pair{context_, scrape}] {
      boost::asio::post(*context_, [this, waiting = both.second, text = render_()] {
        write(waiting, http::status::ok, text);
      });
    });
  }

  static void write(const std::shared_ptr<Scrape>& scrape, http::status status, std::string text) {
    scrape->response = {status, 11, std::move(text)};
    scrape->response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
    scrape->response.keep_alive(false);
    scrape->response.prepare_payload();
    http::async_write(scrape->socket, scrape->response, [scrape](error_code, std::size_t) {});
  }

  runtime::Loop& loop_;
  std::string path_;
  std::function<std::string()> render_;
  std::shared_ptr<void> open_scrapes_ = std::make_shared<char>();
  std::shared_ptr<boost::asio::io_context> context_ = std::make_shared<boost::asio::io_context>(1);
  tcp::acceptor acceptor_;
  std::string address_;
  std::thread thread_;
};

MetricsServer::MetricsServer(runtime::Loop& loop, std::uint16_t port, std::string path,
                             std::function<std::string()> render) {
  try {
    impl_ = std::make_unique<Impl>(loop, port, std::move(path), std::move(render));
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error{
        fmt::format("cannot listen on 127.0.0.1:{}: {}", port, error.code().message())};
  }
}

MetricsServer::~MetricsServer() = default;

std::string MetricsServer::address() const { return impl_->address(); }

}  // namespace tether::server
