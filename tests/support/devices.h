#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>

#include "shoal/comm/group.h"
#include "shoal/comm/open_device.h"
#include "support/world.h"

namespace shoal::testing {

// An object that is made at its first use and lives until just before MPI ends, for what is slow to set up.
std::shared_ptr<void> kept_object(const std::string& name,
                                  const std::function<std::shared_ptr<void>()>& make);

template <class T, class Make>
T& kept(const std::string& name, const Make& make) {
  return *static_cast<T*>(kept_object(name, [&] { return std::shared_ptr<T>(make()); }).get());
}

// "cpu" or "cuda". The first use is collective.
inline Device& device_named(const std::string& name) {
  return kept<Device>("device " + name, [&]() -> std::unique_ptr<Device> {
    // Test programs run side by side, so they neither bind themselves nor take many threads.
    return name == "cpu" ? make_cpu_device(world().all().size() == 1 ? 2 : 1)
                         : open_device(world(), DeviceChoice::cuda);
  });
}

// A test that runs on the CPU and, if there is one, on the GPU.
class DeviceTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "cuda" && find_gpus().count == 0) {
      GTEST_SKIP() << find_gpus().obstacle;
    }
  }

  static Device& device() { return device_named(GetParam()); }

  // All ranks of the test program.
  static Group& group() {
    return kept<Group>("group " + GetParam(), [] {
      return std::make_unique<Group>(world().all().split(0, world().all().rank()), device());
    });
  }
};

}  // namespace shoal::testing

#define SHOAL_ON_EACH_DEVICE(suite)                                     \
  INSTANTIATE_TEST_SUITE_P(On, suite, ::testing::Values("cpu", "cuda"), \
                           [](const auto& device) { return device.param; })
