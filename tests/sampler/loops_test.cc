#include "daemon/helpers/sampler/loops.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace tether::sampler {
namespace {

using core::Loop;

// The thread is at the line that has an @ at its end.
FoundLoop loop_at_mark(std::string text, bool is_python) {
  const std::size_t mark = text.rfind('@');
  const std::size_t line = 1 + std::ranges::count(text.substr(0, mark), '\n');
  return Source{text.erase(mark, 1), is_python}.loop_around(line);
}

void expect_all(Loop kind, bool is_python, std::initializer_list<const char*> texts) {
  for (const char* text : texts) EXPECT_EQ(loop_at_mark(text, is_python).kind, kind) << text;
}

TEST(PythonLoop, SpinsIfItCannotEndItself) {
  expect_all(Loop::spins, true,
             {"while True:\n    pass@", "while 1: pass@", "while True:@\n    n = (n * 31 + 7) % 11",
              "while not ready:\n    spins += 1@", "while not flag.is_set():@\n    pass",
              "while True:\n    if os.path.exists(path):@\n        break",
              "while time.time() < deadline:@\n    continue",
              "while True:  # break\n    print('return')@", "while True:\r\n\r\n\tpass@\r\n"});
}

TEST(PythonLoop, PollsIfItSleepsUntilSomethingHolds) {
  expect_all(
      Loop::polls, true,
      {"while True:\n    time.sleep(1)@", "while not os.path.exists(p):\n    time.sleep(1)@",
       "while state != 'done':\n    state = ask()\n    sleep(1)@",
       "while not ready() and tries < 1e9:\n    tries += 1\n    sleep(1)@",
       "for _ in range(10**9):\n    if ready():\n        return\n    sleep(1)@",
       "for i in range(10**6): time.sleep(1)@",
       "for _ in range(10**9):\n    answer = ask()\n    if answer:\n        break\n    sleep(1)@",
       "for _ in itertools.count():\n    sleep(1)@",
       "for step in range(9):\n    while not done:\n        sleep(1)@\n    loss.backward()"});
}

TEST(PythonLoop, WorksIfItCountsItsRoundsOrTakesSteps) {
  expect_all(Loop::works, true,
             {"for batch in batches:\n    score(batch)\n    sleep(1)@",
              "while n < total:\n    n += 1\n    score(n)\n    sleep(1)@",
              "while time.monotonic() < end:\n    score()\n    sleep(1)@",
              "while time.time() < end:\n    x = x * 3 % 7@", "while todo:\n    run(todo.pop())@",
              "while True:\n    sleep(1)@\n    dist.all_reduce(x)",
              "while not done:\n    for x in xs:\n        if x:\n            total += x@"});
}

TEST(PythonLoop, ThatChangesWhatItTestsMayBeComputing) {
  expect_all(Loop::polls, true,
             {"while n != 1:\n    n = n // 2 if n % 2 == 0 else 3 * n + 1@",
              "while True:\n    n += 1@\n    if n > limit:\n        break",
              "while b:\n    a, b = b, a % b@", "while not solver.done:\n    solver.improve()@"});
  EXPECT_TRUE(loop_at_mark("while True:\n    y = torch.mm(x, x)@", true).is_endless);
  EXPECT_TRUE(
      loop_at_mark("while True:\n    for i in range(9):\n        x += i@", true).is_endless);
}

TEST(PythonLoop, EndsWithItsBodyAndItsFunction) {
  expect_all(Loop::none, true,
             {"while True:\n    pass\nsleep(9)@", "while True:\n    def f():\n        sleep(9)@",
              "'''\nwhile True:\n'''\nif x:\n    sleep(9)@"});
  EXPECT_EQ(Source("pass", true).loop_around(2).kind, Loop::unknown);
}

TEST(CLoop, IsReadInTheSameWay) {
  expect_all(Loop::spins, false,
             {"  for (;;) {@\n  }", "  while (1);@", "  while (!flag)\n  {\n    n++;@\n  }",
              "  do {\n    n++;@\n  } while (!ready);", "  if (a)\n    while (go) n++;@"});
  expect_all(Loop::polls, false,
             {"  while (access(path, F_OK) != 0) usleep(1000);@", "  for (;;)\n    sleep(1);@"});
  expect_all(Loop::works, false,
             {"  for (int i = 0; i < n; i++) {\n    solve(i);\n    sleep(1);@\n  }",
              "  while (MPI_Wtime() < end)\n    x = sin(x);@",
              "  do {\n    sum += i++;@\n  } while (i < n);"});
  expect_all(Loop::none, false,
             {"  while (1) {\n    n++;\n  }\n  sleep(9);@", "  /* while (1) */\n    sleep(9);@",
              "  while (1) {\n    n++;\n  }\n  if (a) {\n    sleep(9);@\n  }"});
}

}  // namespace
}  // namespace tether::sampler
