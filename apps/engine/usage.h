#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>

#include "shoal/engine/context.h"

namespace shoal {

// A rank's traffic by what it is for: the tables, over all ranks, and then along each axis.
struct MeshTraffic {
  static constexpr std::array kNames{"tables", "pipeline", "data", "tensor", "expert"};

  static MeshTraffic of(Context& context);
  Traffic& tables() { return parts.front(); }
  Traffic& along(int axis) { return parts[1 + axis]; }
  Traffic& experts() { return parts.back(); }
  MeshTraffic& operator+=(const MeshTraffic& other);
  MeshTraffic operator/(Index count) const;
  Index total_bytes() const;
  nlohmann::ordered_json to_json() const;

  std::array<Traffic, kNames.size()> parts;
};

// What the training steps of one start of a run have cost each rank.
class Usage {
 public:
  explicit Usage(Context& context) : context_(context) {}

  void count_step(const std::function<void()>& step);
  // Collective. Writes nothing if there has been no step.
  void write(const std::filesystem::path& file) const;

 private:
  struct Figures {
    Index memory_bytes = 0;
    MeshTraffic traffic;
  };

  Context& context_;
  Index steps_ = 0;
  Figures mine_;
};

}  // namespace shoal
