#include "common/fd.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <cerrno>

#include "tests/common/scratch.h"

namespace tether::common {
namespace {

TEST(Fd, ClosesWithItsLastOwner) {
  Fd first{::open("/dev/null", O_RDONLY | O_CLOEXEC)};
  const int number = first.get();
  {
    const Fd second = std::move(first);
    EXPECT_GE(::fcntl(number, F_GETFD), 0);
  }
  EXPECT_LT(::fcntl(number, F_GETFD), 0);
}

TEST(Files, AreReadUpToTheLimit) {
  const test::ScratchFolder scratch;
  const std::string path = scratch.path() + "/file";
  const std::string content(10'000, 'x');
  const Fd file{::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)};
  ASSERT_TRUE(write_all(file.get(), content));
  EXPECT_EQ(read_file(path), content);
  EXPECT_EQ(read_file(path, 5000), content.substr(0, 5000));
}

TEST(Files, AMissingOneLeavesItsErrno) {
  const test::ScratchFolder scratch;
  const bool found = read_file(scratch.path() + "/missing").has_value();
  EXPECT_EQ(errno, ENOENT);
  EXPECT_FALSE(found);
}

TEST(Folders, AreMadeWithTheirParents) {
  const test::ScratchFolder scratch;
  ASSERT_TRUE(make_folders(scratch.path() + "/a/b", 0700));
  EXPECT_TRUE(make_folders(scratch.path() + "/a/b", 0700));
  EXPECT_EQ(std::filesystem::status(scratch.path() + "/a").permissions(),
            std::filesystem::perms::owner_all);
}

}  // namespace
}  // namespace tether::common
