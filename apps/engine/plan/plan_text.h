#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

namespace shoal {

// A plan for people to read, from the one for programs.
std::string describe_plan(const nlohmann::ordered_json& plan);

}  // namespace shoal
