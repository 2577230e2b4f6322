#include <gtest/gtest.h>

#include "support/devices.h"
#include "support/world.h"

namespace shoal::testing {
namespace {

World* current_world = nullptr;
std::vector<std::pair<std::string, std::shared_ptr<void>>> kept_objects;

}  // namespace

World& world() {
  return *current_world;
}

std::shared_ptr<void> kept_object(const std::string& name,
                                  const std::function<std::shared_ptr<void>()>& make) {
  for (const auto& [known, object] : kept_objects) {
    if (known == name) {
      return object;
    }
  }
  std::shared_ptr<void> object = make();
  kept_objects.emplace_back(name, object);
  return object;
}

}  // namespace shoal::testing

int main(int argc, char** argv) {
  shoal::World world;
  shoal::testing::current_world = &world;
  if (world.all().rank() != 0) {
    GTEST_FLAG_SET(brief, true);
  }
  ::testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  // Later objects use earlier ones.
  while (!shoal::testing::kept_objects.empty()) {
    shoal::testing::kept_objects.pop_back();
  }
  return status;
}
