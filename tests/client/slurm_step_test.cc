#include "client/cli/spec/slurm_step.h"

#include <gtest/gtest.h>

namespace tether::cli {
namespace {

TEST(SlurmStep, TheFirstNodeIsFoundInAnyList) {
  EXPECT_EQ(first_slurm_node("n1"), "n1");
  EXPECT_EQ(first_slurm_node("gpu-a,gpu-b[1-2]"), "gpu-a");
  EXPECT_EQ(first_slurm_node("gpu-[007-009,12],cpu3"), "gpu-007");
  EXPECT_EQ(first_slurm_node("r[2,4]n[10-11].ib"), "r2n10.ib");
}

}  // namespace
}  // namespace tether::cli
