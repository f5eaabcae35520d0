#include "client/cli/output/profile_page.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "client/cli/output/describe.h"
#include "client/cli/output/profile_text.h"
#include "client/cli/output/stack_text.h"
#include "common/ranks.h"
#include "common/text.h"
#include "common/units.h"

namespace tether::cli {
namespace {

constexpr std::size_t kPlacesOnPage = 5;
constexpr double kNarrowestFlame = 0.001;

// Each frame is a link to itself. The rules with :target then widen it and hide its neighbours.
constexpr const char* kPageStyle = R"(
:root { --work: #f6b26b; --wait: #9fc5e8; --line: #d0d4da; }
body { font: 14px/1.45 system-ui, sans-serif; margin: 24px; color: #1c2128; background: #fff; }
h1 { font-size: 20px; margin: 0 0 4px; overflow-wrap: anywhere; }
h2 { font-size: 16px; margin: 24px 0 4px; }
h3 { font-size: 14px; margin: 0 0 6px; overflow-wrap: anywhere; }
p { margin: 4px 0; }
small, .about { color: #57606a; font-weight: normal; }
.working { background: var(--work); }
.waiting { background: var(--wait); }
.key { padding: 1px 6px; }
.ranks { display: grid; gap: 12px; margin-top: 12px;
         grid-template-columns: repeat(auto-fit, minmax(280px, 1fr)); }
.rank { border: 1px solid var(--line); border-radius: 6px; padding: 10px; min-width: 0; }
.rank.slow { border: 2px solid #c62828; padding: 9px; }
.slow small b { color: #c62828; }
.bar { display: flex; height: 16px; }
table { border-spacing: 0 2px; margin-top: 6px; }
td { padding: 0 6px; vertical-align: top; overflow-wrap: anywhere; }
td:first-child { text-align: right; white-space: nowrap; }
.calls { display: flex; }
.frame { min-width: 0; scroll-margin-top: 60vh; }
.frame > a { display: block; font: 12px/18px ui-monospace, monospace; color: inherit;
             text-decoration: none; text-indent: 3px; white-space: pre; overflow: hidden;
             text-overflow: ellipsis; box-shadow: inset -1px -1px #fff;
             background: linear-gradient(90deg, var(--work) var(--w), var(--wait) var(--w)); }
.frame > a:hover { filter: brightness(.9); }
.rank:has(:target) { grid-column: 1 / -1; }
.frame:target, .frame:has(:target) { width: 100% !important; }
.calls:has(:target) > .frame:not(:target, :has(:target)) { display: none; }
)";

// Safe as an element's text, and as an attribute's value in double quotes.
std::string html_text(std::string_view bytes) {
  std::string text;
  for (const char c : common::printable(bytes)) {
    constexpr std::string_view kSpecial = "&<>\"'";
    constexpr std::array kEntities{"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    const std::size_t special = kSpecial.find(c);
    text += special == std::string_view::npos ? std::string{c} : kEntities.at(special);
  }
  return text;
}

// A frame, with all that it calls.
struct Flame {
  std::string name;
  double share = 0;
  double waiting = 0;
  std::vector<Flame> calls{};

  Flame& call_of(const std::string& callee) {
    const auto found = std::ranges::find(calls, callee, &Flame::name);
    return found != calls.end() ? *found : calls.emplace_back(Flame{callee});
  }

  void add(const ProfileStack& stack) {
    share += stack.share;
    if (stack.waiting) waiting += stack.share;
  }
};

Flame flame_of(const RankProfile& rank, const std::vector<Frame>& frames) {
  Flame root{"all"};
  for (const ProfileStack& stack : rank.stacks) {
    Flame* flame = &root;
    flame->add(stack);
    for (const std::uint32_t frame : stack.frames) {
      flame = &flame->call_of(frame_text(frames.at(frame)));
      flame->add(stack);
    }
  }
  return root;
}

class PageWriter {
 public:
  explicit PageWriter(const Profile& profile) : profile_(profile) {}

  std::string write(const std::string& target) {
    add("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" "
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        "<title>tether profile {}</title>\n<style>{}</style>\n</head>\n<body>\n",
        html_text(target), kPageStyle);
    add("<h1>{}</h1>\n<p class=\"about\">Sampled for {} from {}.</p>\n",
        html_text(profile_headline(profile_)), common::format_duration(profile_.duration),
        local_time(profile_.time));
    for (const std::string& note : profile_.notes) add("<p>{}</p>\n", html_text(note));
    add("<h2>Ranks</h2>\n<p><span class=\"key working\">working</span> "
        "<span class=\"key waiting\">waiting for other ranks</span></p>\n<div class=\"ranks\">\n");
    for (const RankProfile& rank : profile_.ranks) add_shares(rank);
    add("</div>\n<h2>Flame graphs</h2>\n<p class=\"about\">Each function is below its caller, and "
        "as wide as its share of the time. Click one to widen it. "
        "<a href=\"#none\">Show all again</a></p>\n<div class=\"ranks\">\n");
    for (const RankProfile& rank : profile_.ranks) {
      begin_rank(rank);
      Flame flame = flame_of(rank, profile_.frames);
      if (flame.share > 0) add_flame(flame, flame.share);
      add("</section>\n");
    }
    add("</div>\n</body>\n</html>\n");
    return std::move(page_);
  }

 private:
  template <typename... Values>
  void add(fmt::format_string<Values...> format, Values&&... values) {
    page_ += fmt::format(format, std::forward<Values>(values)...);
  }

  void begin_rank(const RankProfile& rank) {
    const std::optional<Straggler>& slow = profile_.straggler;
    const bool is_slow = slow && slow->task == rank.task && slow->rank == rank.rank;
    add("<section class=\"rank{}\">\n<h3>{} <small>{}pid {}, {}</small></h3>\n",
        is_slow ? " slow" : "", html_text(common::rank_label(rank.task, rank.rank)),
        is_slow ? "<b>straggler</b>, " : "", rank.pid, counted(rank.samples, "sample", "samples"));
  }

  void add_shares(const RankProfile& rank) {
    begin_rank(rank);
    add("<div class=\"bar\"><div class=\"working\" style=\"width:{:.2f}%\"></div>"
        "<div class=\"waiting\" style=\"width:{:.2f}%\"></div></div>\n",
        100 * rank.working, 100 * rank.waiting);
    add("<p>Works {}, waits {}.", percent(rank.working), percent(rank.waiting));
    if (rank.starved >= 0.05) add(" Has work but no CPU {}.", percent(rank.starved));
    add("</p>\n<table>\n");
    for (std::size_t i = 0; i < std::min(rank.places.size(), kPlacesOnPage); ++i) {
      const ProfilePlace& place = rank.places[i];
      add("<tr><td class=\"{0}\" title=\"{0}\">{1}</td><td>{2}</td></tr>\n",
          place.waiting ? "waiting" : "working", percent(place.share), html_text(place.summary));
    }
    add("</table>\n</section>\n");
  }

  // The calls that work come before those that wait, as the colours of their caller do.
  void add_flame(Flame& flame, double callers_share) {
    add("<div class=\"frame\" id=\"f{0}\" style=\"width:{1:.2f}%\"><a href=\"#f{0}\" "
        "style=\"--w:{2:.1f}%\" title=\"{3}: {4:.1f} % of the time, {5:.1f} % waiting\">{3}</a>"
        "<div class=\"calls\">",
        ++frames_, 100 * flame.share / callers_share, 100 * (1 - flame.waiting / flame.share),
        html_text(flame.name), 100 * flame.share, 100 * flame.waiting);
    std::ranges::sort(flame.calls, {}, [](const Flame& call) {
      return std::pair{2 * call.waiting > call.share, std::string_view{call.name}};
    });
    for (Flame& call : flame.calls) {
      if (call.share >= kNarrowestFlame) add_flame(call, flame.share);
    }
    add("</div></div>\n");
  }

  const Profile& profile_;
  std::string page_;
  std::size_t frames_ = 0;
};

}  // namespace

std::string profile_page(const Profile& profile, const std::string& target) {
  return PageWriter{profile}.write(target);
}

}  // namespace tether::cli
