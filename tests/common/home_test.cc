#include "common/home.h"

#include <gtest/gtest.h>

#include <fstream>

#include "tests/common/scratch.h"

namespace tether::common {
namespace {

using test::ScopedVariable;
using test::ScratchFolder;

TEST(Home, EverySpellingOfAFolderHasOneSocket) {
  const ScratchFolder scratch;
  std::filesystem::create_directory(scratch.path() + "/home");
  std::filesystem::create_directory_symlink("home", scratch.path() + "/link");
  for (const char* spelling : {"/home", "/home/", "/./home", "/link"}) {
    EXPECT_EQ(home_at(scratch.path() + spelling).socket(), scratch.path() + "/home/tether.sock");
  }
}

TEST(Home, ALongPathGetsAShortSocketOfItsOwn) {
  const std::string folder = "/" + std::string(200, 'x');
  EXPECT_LE(home_at(folder).socket().size(), 107U);
  EXPECT_NE(home_at(folder).socket(), home_at(folder + "y").socket());
}

TEST(Home, TheUsersOwnFollowsXdgAndKeepsSlurmJobsApart) {
  const ScratchFolder scratch;
  const ScopedVariable no_home{"TETHER_HOME", std::nullopt};
  const ScopedVariable no_job{"SLURM_JOB_ID", std::nullopt};
  const ScopedVariable no_step{"SLURM_STEP_ID", std::nullopt};
  const ScopedVariable state{"XDG_STATE_HOME", scratch.path()};
  const ScopedVariable config{"XDG_CONFIG_HOME", scratch.path()};
  const Home usual = default_home();
  EXPECT_TRUE(usual.folder.starts_with(scratch.path() + "/tether/")) << usual.folder;
  EXPECT_EQ(usual.config, scratch.path() + "/tether/tetherd.toml");

  const ScopedVariable job{"SLURM_JOB_ID", "42"};
  EXPECT_EQ(default_home().folder, usual.folder + ".job-42");
  const ScopedVariable step{"SLURM_STEP_ID", "3"};
  EXPECT_EQ(default_home().folder, usual.folder + ".job-42.3");
}

TEST(Home, IsMadePrivate) {
  const ScratchFolder scratch;
  const Home home = home_at(scratch.path() + "/new");
  prepare_home(home);
  EXPECT_EQ(std::filesystem::status(home.folder).permissions(), std::filesystem::perms::owner_all);
}

TEST(Home, AFileInItsPlaceIsRefused) {
  const ScratchFolder scratch;
  std::ofstream{scratch.path() + "/file"} << "x";
  EXPECT_THROW(prepare_home(home_at(scratch.path() + "/file")), std::runtime_error);
}

}  // namespace
}  // namespace tether::common
