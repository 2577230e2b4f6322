#include "shoal/bench/criteo_files.h"

#include <fmt/format.h>

#include <fstream>

#include "shoal/framework/error.h"
#include "shoal/framework/random.h"

namespace shoal {

std::optional<std::int64_t> criteo_cell(Index row, int column) {
  const RandomKey key = RandomKey(1).with(column).with(row);
  if (column == 0) {
    return key.uniform(0) < 0.25F ? 1 : 0;
  }
  const bool is_count = column <= kCriteoCounts;
  const float gaps = is_count ? 0.1F * static_cast<float>(column % 5) : (column % 4 == 0 ? 0.4F : 0.0F);
  if (key.uniform(0) < gaps) {
    return std::nullopt;
  }
  // Zipf's law, over 16 to 16 million values.
  const int bits = is_count ? 2 + column : 4 + column * 5 % 21;
  const auto rank = static_cast<std::int64_t>(std::exp2(key.uniform(1) * static_cast<float>(bits)));
  return is_count ? rank - 1 : RandomKey(2).with(column).bits32(static_cast<std::uint32_t>(rank));
}

std::string criteo_text(Index row, int column) {
  const std::optional<std::int64_t> cell = criteo_cell(row, column);
  if (!cell) {
    return {};
  }
  return column <= kCriteoCounts ? fmt::to_string(*cell) : fmt::format("{:08x}", *cell);
}

void write_criteo_tsv(const std::string& path, Index rows) {
  std::ofstream file(path, std::ios::binary);
  fmt::memory_buffer line;
  for (Index row = 0; row < rows; ++row) {
    line.clear();
    for (int column = 0; column < kCriteoColumns; ++column) {
      line.append(criteo_text(row, column));
      line.push_back(column + 1 < kCriteoColumns ? '\t' : '\n');
    }
    file.write(line.data(), count_of(line));
  }
  ensure(file.flush().good(), "cannot write {}", path);
}

}  // namespace shoal
