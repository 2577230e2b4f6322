// What the writer and the reader of models agree on.
#pragma once

#include <xxhash.h>

#include <array>

#include "shoal/io/checkpoint_format.h"
#include "shoal/io/model_file.h"

namespace shoal::model_format {

inline constexpr Index kNewestVersion = 1;
inline constexpr const char* kDescription = "/model";

inline constexpr std::array<std::pair<const char*, Index StoredTable::*>, 5> kTableAttributes{{
    {"precision", &StoredTable::precision},
    {"dim", &StoredTable::dim},
    {"fp8_exponent_bits", &StoredTable::fp8_exponent_bits},
    {"fp8_exponent_bias", &StoredTable::fp8_exponent_bias},
    {"trained_rows", &StoredTable::trained_rows},
}};

inline std::string table_path(const StoredTable& table, std::string_view array = {}) {
  return fmt::format("/tables/{}{}{}", table.name, array.empty() ? "" : "/", array);
}

// That of checkpoints, for an array that comes in pieces.
class RunningChecksum {
 public:
  RunningChecksum() { XXH3_64bits_reset(state_.get()); }

  void add(std::span<const std::byte> bytes) { XXH3_64bits_update(state_.get(), bytes.data(), bytes.size()); }
  std::uint64_t value() const { return XXH3_64bits_digest(state_.get()); }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(), XXH3_freeState};
};

}  // namespace shoal::model_format
