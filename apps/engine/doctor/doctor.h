#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "shoal/comm/open_device.h"

namespace shoal {

struct DoctorRequest {
  std::string version;  // Of this program.
  DeviceChoice device = DeviceChoice::automatic;
  std::optional<std::filesystem::path> folder;
  bool as_json = false;
};

// Collective. Checks the ranks, their devices and their links. Every rank passes the results to `print`, as
// text while they come, or as JSON at the end. Then, if a check has failed, every rank throws an Error.
void run_doctor(const World& world, const DoctorRequest& request,
                const std::function<void(std::string_view)>& print);

}  // namespace shoal
