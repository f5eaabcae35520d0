#include "client/cli/top/screen.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <stdexcept>

#include "client/cli/output/table.h"

#define NCURSES_NOMACROS
#include <curses.h>

namespace tether::cli {
namespace {

void put_line(int row, const std::string& text, attr_t look) {
  ::attrset(look);
  ::mvaddstr(row, 0, fitted(text, COLS).c_str());
}

}  // namespace

Screen::Screen() {
  std::setlocale(LC_CTYPE, "C.UTF-8");
  if (::newterm(nullptr, stdout, stdin) == nullptr || ::tigetstr("cup") == nullptr) {
    ::endwin();
    throw std::runtime_error{"this terminal cannot show a live view; check TERM"};
  }
  ::cbreak();
  ::noecho();
  ::keypad(stdscr, true);
  ::set_escdelay(25);
  ::curs_set(0);
}

Screen::~Screen() { ::endwin(); }

std::size_t Screen::width() const { return COLS; }

std::size_t Screen::room() const { return std::max(LINES - 2, 2); }

void Screen::show(const std::string& title, const std::vector<std::string>& lines,
                  std::optional<std::size_t> marked, const std::string& footer) {
  ::erase();
  put_line(0, title, A_BOLD);
  for (std::size_t i = 0; i < std::min(lines.size(), room()); ++i) {
    put_line(static_cast<int>(i) + 1, lines[i], i == marked ? A_REVERSE : A_NORMAL);
  }
  put_line(LINES - 1, footer, A_BOLD);
  ::refresh();
}

int Screen::read_key(std::chrono::milliseconds patience) {
  ::timeout(static_cast<int>(patience.count()));
  switch (const int key = ::getch()) {
    case KEY_UP:
      return up;
    case KEY_DOWN:
      return down;
    case KEY_PPAGE:
      return page_up;
    case KEY_NPAGE:
      return page_down;
    case KEY_HOME:
      return home;
    case KEY_END:
      return end;
    case KEY_RESIZE:
      return none;
    case ERR: {
      pollfd input{.fd = STDIN_FILENO};
      return ::poll(&input, 1, 0) > 0 ? 'q' : int{none};
    }
    default:
      return key;
  }
}

}  // namespace tether::cli
