#include <gtest/gtest.h>

#include "support/world.h"

namespace shoal::testing {
namespace {
World* current_world = nullptr;
}  // namespace

World& world() {
  return *current_world;
}

}  // namespace shoal::testing

int main(int argc, char** argv) {
  shoal::World world;
  shoal::testing::current_world = &world;
  if (world.all().rank() != 0) {
    GTEST_FLAG_SET(brief, true);
  }
  ::testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
